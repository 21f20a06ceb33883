# What "motelet uninstall" needs.
cluster:
  - { apiGroups: [''], resources: [nodes], verbs: [get, list, patch, delete] }
  - { apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, delete] }
namespaced:
  - { apiGroups: [''], resources: [pods], verbs: [list, patch, delete] }
  - { apiGroups: [''], resources: [pods/status], verbs: [patch] }
  - { apiGroups: [motelet.dev], resources: [fleetjobs], verbs: [list, patch] }
leases:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, delete] }
  - { apiGroups: [''], resources: [configmaps], resourceNames: [motelet-ca], verbs: [get] }
  - { apiGroups: [internal.motelet.dev], resources: [joblogs], verbs: [list, delete] }
