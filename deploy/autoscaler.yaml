# The stock cluster autoscaler, driving DevicePools. docs/pools.md says how to make the Secret that it needs.
# It has a namespace of its own, so that it shares no Lease and no status with a cloud's autoscaler.
apiVersion: v1
kind: Namespace
metadata:
  name: motelet-autoscaler
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: autoscaler, namespace: motelet-autoscaler }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: provider, namespace: motelet-autoscaler }
data:
  # The gateway's --autoscaler-cert must name this host.
  provider.yaml: |
    address: motelet-autoscaler.motelet-system.svc:8086
    cert: /etc/tls/tls.crt
    key: /etc/tls/tls.key
    cacert: /etc/tls/ca.crt
---
apiVersion: v1
kind: Service
metadata: { name: motelet-autoscaler, namespace: motelet-system }
spec:
  selector: { app.kubernetes.io/name: motelet, app.kubernetes.io/component: gateway }
  ports: [{ name: grpc, port: 8086 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: autoscaler, namespace: motelet-autoscaler }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: motelet-autoscaler }
  template:
    metadata:
      labels: { app.kubernetes.io/name: motelet-autoscaler }
    spec:
      serviceAccountName: autoscaler
      securityContext: { runAsNonRoot: true, runAsUser: 65534, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: autoscaler
          # Take the release that matches your cluster's minor version.
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.2
          command: [./cluster-autoscaler]
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/provider/provider.yaml
            - --namespace=motelet-autoscaler
            - --expander=price
            # Offline devices count as unready Nodes, also those in no pool, and would halt it.
            - --max-total-unready-percentage=100
            - --ok-total-unready-count=1000000
            - --startup-taint=motelet.dev/installing
            - --status-taint=motelet.dev/parking
          resources:
            requests: { cpu: 100m, memory: 300Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: provider, mountPath: /etc/provider, readOnly: true }
            - { name: tls, mountPath: /etc/tls, readOnly: true }
      volumes:
        - { name: provider, configMap: { name: provider } }
        - { name: tls, secret: { secretName: autoscaler-client } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: motelet-autoscaler }
rules:
  # It simulates the scheduler, and so reads what that reads.
  - apiGroups: ['']
    resources:
      [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [apps, batch, policy]
    resources: [daemonsets, replicasets, statefulsets, jobs, poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [get, list, watch]
  # It taints and drains a Node before it has it parked.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [update]
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: motelet-autoscaler }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: motelet-autoscaler }
subjects: [{ kind: ServiceAccount, name: autoscaler, namespace: motelet-autoscaler }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: autoscaler, namespace: motelet-autoscaler }
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: autoscaler, namespace: motelet-autoscaler }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: autoscaler }
subjects: [{ kind: ServiceAccount, name: autoscaler, namespace: motelet-autoscaler }]
