# "npm run reference" makes this from deploy/rbac.yaml, which says what each rule is for.
cluster:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - ""
    resources:
      - nodes/status
    verbs:
      - patch
  - apiGroups:
      - node.k8s.io
    resources:
      - runtimeclasses
    verbs:
      - list
      - watch
      - create
      - update
      - delete
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - persistentvolumes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - authentication.k8s.io
    resources:
      - tokenreviews
    verbs:
      - create
  - apiGroups:
      - authorization.k8s.io
    resources:
      - subjectaccessreviews
    verbs:
      - create
  - apiGroups:
      - certificates.k8s.io
    resources:
      - certificatesigningrequests
    verbs:
      - create
      - get
namespaced:
  - apiGroups:
      - motelet.dev
    resources:
      - edgedevices
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - motelet.dev
    resources:
      - edgedevices/status
    verbs:
      - update
  - apiGroups:
      - motelet.dev
    resources:
      - jointokens
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - motelet.dev
    resources:
      - jointokens/status
    verbs:
      - update
  - apiGroups:
      - motelet.dev
    resources:
      - edgedevices
    verbs:
      - create
      - patch
  - apiGroups:
      - motelet.dev
    resources:
      - peripherals
    verbs:
      - list
      - watch
      - create
      - patch
  - apiGroups:
      - motelet.dev
    resources:
      - peripherals/status
    verbs:
      - update
  - apiGroups:
      - motelet.dev
    resources:
      - fleetjobs
    verbs:
      - get
      - list
      - watch
      - patch
      - delete
  - apiGroups:
      - motelet.dev
    resources:
      - fleetjobs/status
    verbs:
      - update
  - apiGroups:
      - ""
    resources:
      - podtemplates
    verbs:
      - get
  - apiGroups:
      - motelet.dev
    resources:
      - devicepools
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - motelet.dev
    resources:
      - devicepools/status
    verbs:
      - update
  - apiGroups:
      - ""
    resources:
      - pods/eviction
    verbs:
      - create
  - apiGroups:
      - motelet.dev
    resources:
      - advertisements
    verbs:
      - list
      - watch
      - create
      - update
      - patch
      - delete
  - apiGroups:
      - motelet.dev
    resources:
      - advertisements/status
    verbs:
      - update
  - apiGroups:
      - motelet.dev
    resources:
      - edgedevices
    verbs:
      - update
      - delete
  - apiGroups:
      - apps
    resources:
      - daemonsets
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - ""
    resources:
      - pods/status
    verbs:
      - update
  - apiGroups:
      - internal.motelet.dev
    resources:
      - devicedescriptions
    verbs:
      - get
      - create
      - update
  - apiGroups:
      - internal.motelet.dev
    resources:
      - joblogs
    verbs:
      - get
      - create
      - patch
  - apiGroups:
      - ""
    resources:
      - configmaps
      - secrets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - persistentvolumeclaims
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - services
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - discovery.k8s.io
    resources:
      - endpointslices
    verbs:
      - list
  - apiGroups:
      - ""
    resources:
      - serviceaccounts/token
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - events
    verbs:
      - create
      - patch
nodeLeases:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - create
      - patch
      - delete
own:
  - apiGroups:
      - ""
    resources:
      - secrets
      - configmaps
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - configmaps
    resourceNames:
      - motelet-ca
    verbs:
      - update
  - apiGroups:
      - internal.motelet.dev
    resources:
      - enrolmentrecords
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - delete
  - apiGroups:
      - internal.motelet.dev
    resources:
      - joblogs
    verbs:
      - list
      - create
      - delete
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - list
      - watch
      - create
      - patch
      - delete
csrApproval:
  - apiGroups:
      - certificates.k8s.io
    resources:
      - certificatesigningrequests/approval
    verbs:
      - update
  - apiGroups:
      - certificates.k8s.io
    resources:
      - signers
    resourceNames:
      - kubernetes.io/kubelet-serving
    verbs:
      - approve
userRoles:
  - name: viewer
    labels:
      rbac.authorization.k8s.io/aggregate-to-view: "true"
    rules:
      - apiGroups:
          - motelet.dev
        resources:
          - peripherals
          - fleetjobs
          - devicepools
          - advertisements
        verbs:
          - get
          - list
          - watch
      - apiGroups:
          - motelet.dev
        resources:
          - devicepools/scale
        verbs:
          - get
  - name: operator
    labels:
      rbac.authorization.k8s.io/aggregate-to-edit: "true"
      rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rules:
      - apiGroups:
          - motelet.dev
        resources:
          - edgedevices
          - devicepools
          - advertisements
        verbs:
          - get
          - list
          - watch
      - apiGroups:
          - motelet.dev
        resources:
          - devicepools/scale
        verbs:
          - get
      - apiGroups:
          - motelet.dev
        resources:
          - peripherals
          - fleetjobs
        verbs:
          - get
          - list
          - watch
          - create
          - update
          - patch
          - delete
          - deletecollection
  - name: device-viewer
    labels: {}
    rules:
      - apiGroups:
          - motelet.dev
        resources:
          - edgedevices
        verbs:
          - get
          - list
          - watch
  - name: device-admin
    labels: {}
    rules:
      - apiGroups:
          - motelet.dev
        resources:
          - edgedevices
          - jointokens
          - devicepools
        verbs:
          - get
          - list
          - watch
          - create
          - update
          - patch
          - delete
          - deletecollection
      - apiGroups:
          - motelet.dev
        resources:
          - devicepools/scale
        verbs:
          - get
          - update
          - patch
      - apiGroups:
          - motelet.dev
        resources:
          - advertisements
        verbs:
          - get
          - list
          - watch
          - update
          - patch
          - delete
nodeRange:
  policy:
    failurePolicy: Ignore
    paramKind:
      apiVersion: node.k8s.io/v1
      kind: RuntimeClass
    matchConstraints:
      resourceRules:
        - apiGroups:
            - ""
          apiVersions:
            - v1
          resources:
            - nodes
          operations:
            - CREATE
            - UPDATE
    matchConditions:
      - name: gains-a-range
        expression: has(object.spec.podCIDRs) && (oldObject == null ||
          !has(oldObject.spec.podCIDRs))
      - name: is-no-device
        expression: "!has(object.spec.providerID) ||
          !object.spec.providerID.startsWith('motelet://')"
    validations:
      - expression: object.spec.podCIDRs.all(each, !(each in
          params.metadata.annotations['motelet.dev/pod-cidrs'].split(',')))
        message: this range is reserved for Motelet's devices
  binding:
    policyName: motelet-node-range
    paramRef:
      name: motelet.node-range
      parameterNotFoundAction: Allow
    validationActions:
      - Deny
