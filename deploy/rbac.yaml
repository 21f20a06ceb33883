# The gateway's identity, and all that it may do.
apiVersion: v1
kind: Namespace
metadata:
  name: motelet-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: motelet-gateway
  namespace: motelet-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: motelet-gateway
rules:
  # Who may connect, and what became of them.
  - apiGroups: [motelet.dev]
    resources: [edgedevices]
    verbs: [get, list, watch]
  - apiGroups: [motelet.dev]
    resources: [edgedevices/status]
    verbs: [update]
  # Joining: a token's uses are counted, and its device is made or given a new key.
  - apiGroups: [motelet.dev]
    resources: [jointokens]
    verbs: [get, list, watch]
  - apiGroups: [motelet.dev]
    resources: [jointokens/status]
    verbs: [update]
  - apiGroups: [motelet.dev]
    resources: [edgedevices]
    verbs: [create, patch]
  # Peripherals: their state and values, and those that devices discover.
  - apiGroups: [motelet.dev]
    resources: [peripherals]
    verbs: [list, watch, create, patch]
  - apiGroups: [motelet.dev]
    resources: [peripherals/status]
    verbs: [update]
  # Fleet jobs, which are deleted when their time is up, and the templates of install jobs.
  - apiGroups: [motelet.dev]
    resources: [fleetjobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [motelet.dev]
    resources: [fleetjobs/status]
    verbs: [update]
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get]
  # Pools: the autoscaler sets their size, and a device is drained before it is parked.
  - apiGroups: [motelet.dev]
    resources: [devicepools]
    verbs: [get, list, watch, patch]
  - apiGroups: [motelet.dev]
    resources: [devicepools/status]
    verbs: [update]
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
  # Other clusters' offers, and the EdgeDevices that stand for those that are accepted.
  - apiGroups: [motelet.dev]
    resources: [advertisements]
    verbs: [list, watch, create, update, patch, delete]
  - apiGroups: [motelet.dev]
    resources: [advertisements/status]
    verbs: [update]
  - apiGroups: [motelet.dev]
    resources: [edgedevices]
    verbs: [update, delete]
  # A Node for each device, and a RuntimeClass for each namespace with devices.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch, create, update, delete]
  # Telling a DaemonSet that names the RuntimeClass what else it needs.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  # Running pods, and each device's host pod. A Namespace's annotation says whose devices may run its pods.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [update]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [list, watch]
  # What stock devices have described, which they do not repeat.
  - apiGroups: [internal.motelet.dev]
    resources: [devicedescriptions]
    verbs: [get, create, update]
  # The last 4 KiB of each job's log on a basic device, which outlast a gateway's disk.
  - apiGroups: [internal.motelet.dev]
    resources: [joblogs]
    verbs: [get, create, patch]
  # What a pod's environment, volumes and imagePullSecrets name, and the CA of the kubelet API's callers.
  - apiGroups: ['']
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  # The local volumes that pods claim.
  - apiGroups: ['']
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  # The Services that EdgeDevices list, and where they are served.
  - apiGroups: ['']
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # A token bound to a pod, for one that explicitly asks.
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
  # Checking callers of the kubelet API.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # For --kubelet-csr. Approving needs csr-approval.yaml as well.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: motelet-gateway
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: motelet-gateway }
subjects:
  - { kind: ServiceAccount, name: motelet-gateway, namespace: motelet-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: motelet-gateway
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: motelet-gateway
  namespace: kube-node-lease
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: motelet-gateway }
subjects:
  - { kind: ServiceAccount, name: motelet-gateway, namespace: motelet-system }
---
# In its own namespace: the Secret of its CA, and the ConfigMap with that CA's certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: motelet-gateway-own
  namespace: motelet-system
rules:
  - apiGroups: ['']
    resources: [secrets, configmaps]
    verbs: [create]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [motelet-ca]
    verbs: [update]
  # Revocations, approvals and tokens' uses, which outlive the objects that they are about.
  - apiGroups: [internal.motelet.dev]
    resources: [enrolmentrecords]
    verbs: [get, list, watch, create, update, delete]
  # The whole logs that the last gateway leaves for the next.
  - apiGroups: [internal.motelet.dev]
    resources: [joblogs]
    verbs: [list, create, delete]
  # Each replica's Lease, the leader's, and one for each device that has jobs left to kill.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: motelet-gateway-own
  namespace: motelet-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: motelet-gateway-own }
subjects:
  - { kind: ServiceAccount, name: motelet-gateway, namespace: motelet-system }
---
# That certificate is public. Whoever makes a token reads it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: motelet-ca-reader
  namespace: motelet-system
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [motelet-ca]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: motelet-ca-reader
  namespace: motelet-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: motelet-ca-reader }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated' }
---
# For people; see docs/roles.md. Not EdgeDevices, which hold password hashes: "view" reads no credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: motelet-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [motelet.dev]
    resources: [peripherals, fleetjobs, devicepools, advertisements]
    verbs: [get, list, watch]
  - apiGroups: [motelet.dev]
    resources: [devicepools/scale]
    verbs: [get]
---
# No more than follows from running pods, exec and reading Secrets in the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: motelet-operator
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
  - apiGroups: [motelet.dev]
    resources: [edgedevices, devicepools, advertisements]
    verbs: [get, list, watch]
  - apiGroups: [motelet.dev]
    resources: [devicepools/scale]
    verbs: [get]
  - apiGroups: [motelet.dev]
    resources: [peripherals, fleetjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Not aggregated: a chosen password can be guessed from its hash.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: motelet-device-viewer
rules:
  - apiGroups: [motelet.dev]
    resources: [edgedevices]
    verbs: [get, list, watch]
---
# Not aggregated: these add and drain Nodes, which not even "admin" may.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: motelet-device-admin
rules:
  - apiGroups: [motelet.dev]
    resources: [edgedevices, jointokens, devicepools]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [motelet.dev]
    resources: [devicepools/scale]
    verbs: [get, update, patch]
  - apiGroups: [motelet.dev]
    resources: [advertisements]
    verbs: [get, list, watch, update, patch, delete]
---
# Devices' Nodes share one pod range, which the gateway records in the RuntimeClass motelet.node-range. The controller
# manager takes it for free whenever one of them is deleted. Refused here, it gives a real node the next one instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: motelet-node-range
  labels: { app.kubernetes.io/component: node-range }
spec:
  failurePolicy: Ignore
  paramKind: { apiVersion: node.k8s.io/v1, kind: RuntimeClass }
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], resources: [nodes], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: gains-a-range
      expression: has(object.spec.podCIDRs) && (oldObject == null || !has(oldObject.spec.podCIDRs))
    - name: is-no-device
      expression: "!has(object.spec.providerID) || !object.spec.providerID.startsWith('motelet://')"
  validations:
    - expression: "object.spec.podCIDRs.all(each, !(each in params.metadata.annotations['motelet.dev/pod-cidrs'].split(',')))"
      message: this range is reserved for Motelet's devices
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: motelet-node-range
  labels: { app.kubernetes.io/component: node-range }
spec:
  policyName: motelet-node-range
  paramRef: { name: motelet.node-range, parameterNotFoundAction: Allow }
  validationActions: [Deny]
