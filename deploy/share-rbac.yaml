# What "motelet share" needs in the lender's cluster. The borrower never gets these permissions.
apiVersion: v1
kind: ServiceAccount
metadata: { name: motelet-share, namespace: motelet-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: motelet-share }
rules:
  # What is free, and the devices' consent to the guests' namespace.
  - apiGroups: [motelet.dev]
    resources: [edgedevices]
    verbs: [list, watch, patch]
  - apiGroups: ['']
    resources: [nodes, pods]
    verbs: [list, watch]
  # Who has which percent.
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [motelet-shares]
    verbs: [get, update, delete]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create]
  # The guests' namespace and all in it. Its name is made at the first start, so RBAC cannot name it.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, create, patch, delete]
  - apiGroups: ['']
    resources: [resourcequotas]
    verbs: [get, create, update]
  - apiGroups: ['']
    resources: [pods]
    verbs: [create, patch, delete]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create, update, deletecollection]
  - apiGroups: ['']
    resources: [pods/log, pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: motelet-share }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: motelet-share }
subjects: [{ kind: ServiceAccount, name: motelet-share, namespace: motelet-system }]
