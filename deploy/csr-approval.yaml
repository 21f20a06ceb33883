# Only for --kubelet-csr approve. Whoever holds this permission can have the cluster sign a server
# certificate for any name, so it is not part of rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: motelet-gateway-csr-approval
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kubelet-serving]
    verbs: [approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: motelet-gateway-csr-approval
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: motelet-gateway-csr-approval }
subjects:
  - { kind: ServiceAccount, name: motelet-gateway, namespace: motelet-system }
