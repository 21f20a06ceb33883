apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: edgedevices.motelet.dev
spec:
  group: motelet.dev
  scope: Namespaced
  names:
    kind: EdgeDevice
    plural: edgedevices
    singular: edgedevice
    shortNames:
      - ed
      - eds
    categories:
      - motelet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Node
          type: string
          jsonPath: .status.nodeName
        - name: Connected
          type: boolean
          jsonPath: .status.connection.connected
        - name: Since
          type: date
          jsonPath: .status.connection.since
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Problem
          type: string
          jsonPath: .status.advice[0].problem
          priority: 1
        - name: Pool
          type: string
          jsonPath: .status.pool.name
          priority: 1
        - name: Agent
          type: string
          jsonPath: .status.agent.version
          priority: 1
        - name: Refused
          type: string
          jsonPath: .status.connection.lastRefusal.reason
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A device that may connect to the gateway, and appears as a Node.
          properties:
            spec:
              type: object
              properties:
                nodeName:
                  description: The name of its Node; by default the device's own. Dots become dashes, as cluster DNS may publish it. It cannot be changed.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                disabled:
                  default: false
                  description: Disconnects the device and keeps it out.
                  type: boolean
                awaitingApproval:
                  default: false
                  description: It has joined, and is kept out until "motelet device approve".
                  type: boolean
                roles:
                  description: Each becomes the label node-role.kubernetes.io/<role>, which kubectl get nodes shows.
                  maxItems: 16
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    x-kubernetes-validations:
                      - rule: '!(self in ["control-plane","master","etcd"])'
                        message: is reserved for the cluster's own nodes
                install:
                  description: A job that must succeed before it takes other pods.
                  type: object
                  properties:
                    command:
                      description: What to run.
                      minItems: 1
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        maxLength: 16384
                    image:
                      description: For the command; by default motelet.internal/host.
                      type: string
                      minLength: 1
                      maxLength: 512
                    podTemplate:
                      description: "Instead of a command: a PodTemplate in its namespace."
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    deadline:
                      default: 30m
                      description: For its pod to be admitted, and then for that to end.
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('1s')
                          message: must be at least 1s
                    attempt:
                      default: 1
                      description: Raise this to run it again.
                      type: integer
                      minimum: 1
                      maximum: 2147483647
                  x-kubernetes-validations:
                    - rule: "has(self.command) ? !has(self.podTemplate) : has(self.podTemplate) && !has(self.image)"
                      message: an install job needs either a command or a podTemplate
                health:
                  type: object
                  properties:
                    checks:
                      default: []
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                        - name
                      description: Run by its agent.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            description: Its condition is health.motelet.dev/<name>.
                          command:
                            description: Passes if it exits with 0.
                            minItems: 1
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              maxLength: 16384
                          port:
                            description: Passes if this TCP port of the device's loopback accepts.
                            type: integer
                            minimum: 1
                            maximum: 65535
                          url:
                            description: Passes if a GET from the device gives a status from 200 to 399. No certificate is checked.
                            type: string
                            maxLength: 2048
                            pattern: ^https?:\/\/[^\s/?#@]+([/?]\S*)?$
                            x-kubernetes-validations:
                              - rule: isURL(self)
                                message: must be a URL
                          critical:
                            default: false
                            description: While it fails, the Node is not Ready.
                            type: boolean
                          period:
                            default: 30s
                            type: string
                            maxLength: 32
                            pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                            x-kubernetes-validations:
                              - rule: duration(self) >= duration('1s')
                                message: must be at least 1s
                          timeout:
                            default: 5s
                            type: string
                            maxLength: 32
                            pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                            x-kubernetes-validations:
                              - rule: duration(self) >= duration('1s')
                                message: must be at least 1s
                          failureThreshold:
                            default: 3
                            description: It fails after so many failures in a row.
                            type: integer
                            minimum: 1
                            maximum: 100
                          successThreshold:
                            default: 1
                            description: It passes after so many successes in a row.
                            type: integer
                            minimum: 1
                            maximum: 100
                        required:
                          - name
                        x-kubernetes-validations:
                          - rule: "[has(self.command), has(self.port), has(self.url)].exists_one(given, given)"
                            message: a check needs exactly one of command, port and url
                    cordonAfter:
                      description: Cordons its Node when it has been Unhealthy for this long, within the gateway's --cordon-budget.
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                peer:
                  description: It is another cluster that offers capacity, and has no Node of its own.
                  type: boolean
                borrowed:
                  description: It stands for one architecture of an accepted offer. The gateway writes all of its spec.
                  type: object
                  properties:
                    advertisement:
                      type: string
                      maxLength: 63
                    architecture:
                      type: string
                      maxLength: 63
                    resources:
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 64
                    images:
                      default: []
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        maxLength: 512
                    drainingSince:
                      type: string
                      format: date-time
                  required:
                    - advertisement
                    - architecture
                    - resources
                auth:
                  default: {}
                  type: object
                  properties:
                    publicKeys:
                      default: []
                      description: A certificate from the gateway's CA lets the device in if its key is among these, and was not revoked.
                      maxItems: 4
                      type: array
                      items:
                        type: string
                        pattern: ^sha256:[0-9a-f]{64}$
                    revoked:
                      description: Setting it revokes the passwords and keys that it has, and keeps it out when an external broker lets it in.
                      type: boolean
                    expiredGrace:
                      default: 8760h
                      description: For how long after its certificate has expired the device may still renew it by itself.
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                    passwordHashes:
                      default: []
                      description: 'Any of these lets the device in: "sha256:<hex>" for a generated secret, scrypt for a chosen one.'
                      maxItems: 4
                      type: array
                      items:
                        type: string
                        pattern: ^(sha256:[0-9a-fA-F]{64}|scrypt:[0-9a-f]{32}:[0-9a-f]{64})$
                connectivity:
                  default: {}
                  type: object
                  properties:
                    offlineAfter:
                      default: 10s
                      description: How long the link may be down before the Node is NotReady.
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                    wakeInterval:
                      description: It sleeps between connections, and connects at least this often. Overrides what the device declares.
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                    mqtt:
                      default: {}
                      type: object
                      properties:
                        dialect:
                          description: The only dialect that it speaks. By default that is recognised from its topics.
                          type: string
                          enum:
                            - motelet
                            - home-assistant
                            - tasmota
                            - shelly
                            - sparkplug
                            - plain
                        topicNamespace:
                          description: "The prefix of its topics: motelet/<namespace>/<name>, or any unclaimed one outside motelet/."
                          type: string
                          maxLength: 200
                          pattern: ^[^/+#$\s]+(\/[^/+#\s]+)*$
                          x-kubernetes-validations:
                            - rule: "!self.endsWith('/json')"
                              message: must not end in /json
                node:
                  default: {}
                  type: object
                  properties:
                    labels:
                      default: {}
                      description: Added to the Node.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                    annotations:
                      default: {}
                      description: Added to the Node.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 16384
                    taints:
                      default: []
                      description: Added to the Node.
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          value:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          effect:
                            type: string
                            enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                        required:
                          - key
                          - effect
                    metrics:
                      default: {}
                      type: object
                      properties:
                        interval:
                          default: 3m
                          description: How often it reports its usage while someone scrapes it; 0s is never.
                          type: string
                          maxLength: 32
                          pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                        collect:
                          default:
                            - cpu
                            - filesystem
                            - loadavg
                            - meminfo
                            - netdev
                          description: The node_exporter collectors behind its Node's /metrics.
                          minItems: 1
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 64
                        extraArgs:
                          default: []
                          description: Options for arhat's collectors.
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            maxLength: 512
                    timers:
                      default: {}
                      type: object
                      properties:
                        forceSyncInterval:
                          default: 0s
                          description: How often to ask for its conditions; 0s is never.
                          type: string
                          maxLength: 32
                          pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                pod:
                  default: {}
                  type: object
                  properties:
                    ipv4CIDR:
                      description: Its containers' IPv4 addresses; by default the range that the cluster gave its Node.
                      type: string
                      maxLength: 49
                      x-kubernetes-validations:
                        - rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self).ip().isGlobalUnicast() && cidr(self).prefixLength() >= 16 && cidr(self).prefixLength() <= 30
                          message: must be an IPv4 unicast range from /16 to /30
                    ipv6CIDR:
                      description: Its containers' IPv6 addresses; by default the range that the cluster gave its Node.
                      type: string
                      maxLength: 49
                      x-kubernetes-validations:
                        - rule: isCIDR(self) && cidr(self).ip().family() == 6 && cidr(self).ip().isGlobalUnicast() && cidr(self).prefixLength() >= 48 && cidr(self).prefixLength() <= 126
                          message: must be an IPv6 unicast range from /48 to /126
                    allocatable:
                      default: 16
                      description: How many pods it takes at once, besides its host pod.
                      type: integer
                      minimum: 0
                      maximum: 1000
                    offlineTolerance:
                      default: 168h
                      description: How long it may be offline before its pods are evicted.
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                    hostPod:
                      default: true
                      description: Whether it has a pod of its own name, for kubectl exec on the host.
                      type: boolean
                    ignoreFields:
                      description: Fields of pods that it may go without, as a refusal names them. Such a pod runs, and says so.
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                    allowedNamespaces:
                      default: []
                      description: Other namespaces whose pods it runs and whose Services it may list, if they name its namespace in motelet.dev/device-namespaces.
                      maxItems: 256
                      type: array
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                pool:
                  description: How it behaves if a DevicePool selects it.
                  type: object
                  properties:
                    pinned:
                      default: false
                      description: It is kept awake, and counts towards the size of its pool.
                      type: boolean
                    power:
                      type: object
                      properties:
                        peripheral:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: A Peripheral of another device in its namespace, such as a relay.
                        wake:
                          type: string
                          minLength: 1
                          maxLength: 63
                          description: The operation that switches it on. It must be safe to repeat.
                        park:
                          description: The operation that switches it off; likewise.
                          type: string
                          minLength: 1
                          maxLength: 63
                        parkDelay:
                          default: 30s
                          description: How long it has to shut down before that.
                          type: string
                          maxLength: 32
                          pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                      required:
                        - peripheral
                        - wake
                services:
                  default: []
                  description: The cluster's Services that its pods reach by name, over TCP, through its link.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      namespace:
                        description: By default the device's own.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    required:
                      - name
              x-kubernetes-validations:
                - rule: "has(self.nodeName) ? has(oldSelf.nodeName) && self.nodeName == oldSelf.nodeName : !has(oldSelf.nodeName)"
                  message: nodeName cannot be changed
              default: {}
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                phase:
                  description: One of Running, Unhealthy, Sleeping, Installing, InstallFailed, Unknown, Offline, Pending, Standby, Parking, Waking, WakeFailed, AwaitingApproval, Disabled.
                  type: string
                advice:
                  description: What is wrong and what to do, the most pressing first.
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                      problem:
                        type: string
                      action:
                        type: string
                    required:
                      - reason
                      - problem
                      - action
                install:
                  type: object
                  properties:
                    attempt:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                    state:
                      type: string
                      description: Waiting, Running, Succeeded or Failed.
                    since:
                      description: While it is Waiting.
                      type: string
                      format: date-time
                    pod:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                  required:
                    - attempt
                    - state
                auth:
                  description: Its credentials, where revocations and approvals add to spec.auth.
                  type: object
                  properties:
                    accepted:
                      type: array
                      items:
                        type: string
                      description: The keys and password hashes that let it in, the oldest first.
                    revoked:
                      type: array
                      items:
                        type: string
                      description: Those of spec.auth that were revoked, and let nobody in.
                    barred:
                      description: It was revoked or replaced, so an external broker cannot let it in.
                      type: boolean
                    approval:
                      description: Needed, if approval would bring back the credentials that it had; Waiting, once one has dialled.
                      type: string
                  required:
                    - accepted
                    - revoked
                pool:
                  type: object
                  properties:
                    name:
                      type: string
                    state:
                      type: string
                      enum:
                        - Standby
                        - Waking
                        - Active
                        - Parking
                        - WakeFailed
                    since:
                      type: string
                      format: date-time
                    turn:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                      description: Rises with each change of state.
                    reason:
                      type: string
                    message:
                      description: What its drain waits for.
                      type: string
                    failure:
                      description: Why its wake failed.
                      type: string
                  required:
                    - name
                    - state
                    - since
                    - turn
                parkedNode:
                  description: What was on its Node when it was parked, kept for the next one.
                  type: object
                  properties:
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                    taints:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          value:
                            type: string
                          effect:
                            type: string
                        required:
                          - key
                          - effect
                    unschedulable:
                      type: boolean
                power:
                  description: What spec.pool.power last did.
                  type: object
                  properties:
                    state:
                      type: string
                      enum:
                        - "On"
                        - "Off"
                        - Unknown
                    message:
                      type: string
                  required:
                    - state
                commandFailure:
                  description: How its owner's park or wake command failed, and in which turn.
                  type: object
                  properties:
                    turn:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                    message:
                      type: string
                  required:
                    - turn
                    - message
                machine:
                  description: What it reported for its Node, kept for its pool's template while it has none.
                  type: object
                  properties:
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                    capacity:
                      type: object
                      additionalProperties:
                        type: string
                    allocatable:
                      type: object
                      additionalProperties:
                        type: string
                  required:
                    - labels
                    - capacity
                    - allocatable
                reserved:
                  description: What the device's owner keeps from pods.
                  type: object
                  additionalProperties:
                    type: string
                nodeName:
                  description: Its Node, once it has one.
                  type: string
                assignedNodeName:
                  description: Its Node's name, where the one that it asks for could shadow a name in DNS.
                  type: string
                topicNamespace:
                  description: The topic namespace that it holds.
                  type: string
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                connection:
                  type: object
                  properties:
                    connected:
                      description: Stays true through a loss shorter than offlineAfter.
                      type: boolean
                    since:
                      description: When `connected` last changed.
                      type: string
                      format: date-time
                    wakeBy:
                      description: "While it sleeps: when it is due back."
                      type: string
                      format: date-time
                    gateway:
                      description: The replica that looks after it, by its kubelet address.
                      type: string
                    instance:
                      description: Changes each time that its agent starts.
                      type: string
                    address:
                      description: Where it last connected from.
                      type: string
                    lastDisconnect:
                      description: Why it last left.
                      type: object
                      properties:
                        time:
                          type: string
                          format: date-time
                        reason:
                          type: string
                        message:
                          type: string
                      required:
                        - time
                        - reason
                        - message
                    bytes:
                      description: From and to the device over all its links, TLS included and TCP/IP not, as of `time`.
                      type: object
                      properties:
                        received:
                          type: integer
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                        sent:
                          type: integer
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                        time:
                          type: string
                          format: date-time
                      required:
                        - received
                        - sent
                        - time
                    lastRefusal:
                      description: Why a login in its name, or something that it sent, was last refused.
                      type: object
                      properties:
                        time:
                          type: string
                          format: date-time
                        reason:
                          type: string
                        message:
                          type: string
                      required:
                        - time
                        - reason
                        - message
                mqtt:
                  description: Of a stock device.
                  type: object
                  properties:
                    problems:
                      description: What it has sent that could not be used.
                      type: array
                      items:
                        type: string
                    topics:
                      description: The last that it has published to and no dialect explains. A sample leaves out long text.
                      type: array
                      items:
                        type: object
                        properties:
                          topic:
                            type: string
                          sample:
                            type: string
                        required:
                          - topic
                          - sample
                    subscriptions:
                      description: Those of a device that speaks no dialect.
                      type: array
                      items:
                        type: string
                agent:
                  description: What the device announced about its software.
                  type: object
                  properties:
                    name:
                      type: string
                    version:
                      type: string
                    capabilities:
                      type: array
                      items:
                        type: string
                    allow:
                      type: array
                      items:
                        type: string
                    bundle:
                      description: The SHA-256 of its file, if it allows upgrades.
                      type: string
                    rollback:
                      description: The last upgrade, if that failed.
                      type: object
                      properties:
                        attempt:
                          type: string
                        reason:
                          type: string
                      required:
                        - attempt
                        - reason
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 63
              message: the name must be at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jointokens.motelet.dev
spec:
  group: motelet.dev
  scope: Namespaced
  names:
    kind: JoinToken
    plural: jointokens
    singular: jointoken
    shortNames:
      - jt
    categories:
      - motelet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Used
          type: integer
          jsonPath: .status.used
        - name: Uses
          type: integer
          jsonPath: .spec.uses
        - name: Expires
          type: string
          jsonPath: .spec.expires
        - name: Approval
          type: boolean
          jsonPath: .spec.manualApproval
        - name: Replaces
          type: string
          jsonPath: .spec.replaces
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Lets devices enrol in its namespace. Deleting it does not affect those that have.
          properties:
            spec:
              type: object
              properties:
                secretHash:
                  type: string
                  pattern: ^sha256:[0-9a-f]{64}$
                  description: The token itself is not stored.
                expires:
                  type: string
                  format: date-time
                uses:
                  default: 1
                  description: How many devices may join with it.
                  type: integer
                  minimum: 1
                  maximum: 2147483647
                labels:
                  default: {}
                  description: For the Nodes of the devices that join.
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 63
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                device:
                  description: For the spec of the devices that join.
                  type: object
                  properties:
                    roles:
                      description: Each becomes the label node-role.kubernetes.io/<role>, which kubectl get nodes shows.
                      maxItems: 16
                      type: array
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        x-kubernetes-validations:
                          - rule: '!(self in ["control-plane","master","etcd"])'
                            message: is reserved for the cluster's own nodes
                    install:
                      description: A job that must succeed before it takes other pods.
                      type: object
                      properties:
                        command:
                          description: What to run.
                          minItems: 1
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            maxLength: 16384
                        image:
                          description: For the command; by default motelet.internal/host.
                          type: string
                          minLength: 1
                          maxLength: 512
                        podTemplate:
                          description: "Instead of a command: a PodTemplate in its namespace."
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        deadline:
                          default: 30m
                          description: For its pod to be admitted, and then for that to end.
                          type: string
                          maxLength: 32
                          pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                          x-kubernetes-validations:
                            - rule: duration(self) >= duration('1s')
                              message: must be at least 1s
                        attempt:
                          default: 1
                          description: Raise this to run it again.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                      x-kubernetes-validations:
                        - rule: "has(self.command) ? !has(self.podTemplate) : has(self.podTemplate) && !has(self.image)"
                          message: an install job needs either a command or a podTemplate
                    health:
                      type: object
                      properties:
                        checks:
                          default: []
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                          description: Run by its agent.
                          maxItems: 16
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                type: string
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                description: Its condition is health.motelet.dev/<name>.
                              command:
                                description: Passes if it exits with 0.
                                minItems: 1
                                maxItems: 64
                                type: array
                                items:
                                  type: string
                                  maxLength: 16384
                              port:
                                description: Passes if this TCP port of the device's loopback accepts.
                                type: integer
                                minimum: 1
                                maximum: 65535
                              url:
                                description: Passes if a GET from the device gives a status from 200 to 399. No certificate is checked.
                                type: string
                                maxLength: 2048
                                pattern: ^https?:\/\/[^\s/?#@]+([/?]\S*)?$
                                x-kubernetes-validations:
                                  - rule: isURL(self)
                                    message: must be a URL
                              critical:
                                default: false
                                description: While it fails, the Node is not Ready.
                                type: boolean
                              period:
                                default: 30s
                                type: string
                                maxLength: 32
                                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                                x-kubernetes-validations:
                                  - rule: duration(self) >= duration('1s')
                                    message: must be at least 1s
                              timeout:
                                default: 5s
                                type: string
                                maxLength: 32
                                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                                x-kubernetes-validations:
                                  - rule: duration(self) >= duration('1s')
                                    message: must be at least 1s
                              failureThreshold:
                                default: 3
                                description: It fails after so many failures in a row.
                                type: integer
                                minimum: 1
                                maximum: 100
                              successThreshold:
                                default: 1
                                description: It passes after so many successes in a row.
                                type: integer
                                minimum: 1
                                maximum: 100
                            required:
                              - name
                            x-kubernetes-validations:
                              - rule: "[has(self.command), has(self.port), has(self.url)].exists_one(given, given)"
                                message: a check needs exactly one of command, port and url
                        cordonAfter:
                          description: Cordons its Node when it has been Unhealthy for this long, within the gateway's --cordon-budget.
                          type: string
                          maxLength: 32
                          pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                peer:
                  description: It is for "motelet share", with which another cluster offers capacity.
                  type: boolean
                manualApproval:
                  default: false
                  description: Each device waits for "motelet device approve".
                  type: boolean
                replaces:
                  description: The EdgeDevice that the new hardware takes over. Its other credentials end.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              required:
                - secretHash
                - expires
              x-kubernetes-validations:
                - rule: "!has(self.replaces) || self.uses == 1"
                  message: a token that replaces a device has one use
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                used:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                joining:
                  description: Uses that are counted and not complete, so that a join that broke off costs no second one.
                  type: array
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                      device:
                        type: string
                    required:
                      - key
                      - device
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
          required:
            - spec
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 63
              message: the name must be at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peripherals.motelet.dev
spec:
  group: motelet.dev
  scope: Namespaced
  names:
    kind: Peripheral
    plural: peripherals
    singular: peripheral
    shortNames:
      - peri
    categories:
      - motelet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Device
          type: string
          jsonPath: .spec.deviceName
        - name: Class
          type: string
          jsonPath: .spec.class
        - name: Driver
          type: string
          jsonPath: .spec.connector.method
        - name: State
          type: string
          jsonPath: .status.state
        - name: Readings
          type: string
          jsonPath: .status.readings
        - name: Description
          type: string
          jsonPath: .metadata.annotations.motelet\.dev/description
          priority: 1
        - name: Target
          type: string
          jsonPath: .spec.connector.target
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: "Something that is attached to a device: a sensor, an actuator, a camera."
          properties:
            spec:
              type: object
              properties:
                deviceName:
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  description: The EdgeDevice, in the same namespace.
                type:
                  default: Normal
                  type: string
                  enum:
                    - Normal
                    - MetricsReporter
                class:
                  description: While it is connected it counts as one of its Node's peripheral.motelet.dev/<class>.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                connector:
                  type: object
                  properties:
                    method:
                      type: string
                      minLength: 1
                      maxLength: 63
                      description: The driver.
                    target:
                      default: ""
                      type: string
                      maxLength: 1024
                    params:
                      default: {}
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 1024
                      maxProperties: 32
                    paramsFrom:
                      description: Params whose values are in Secrets. They override those in params.
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 63
                            description: The param.
                          secretKeyRef:
                            type: object
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: A Secret in the same namespace, with the label motelet.dev/peripherals=true.
                              key:
                                type: string
                                maxLength: 253
                                pattern: ^[\w.-]+$
                            required:
                              - name
                              - key
                        required:
                          - name
                          - secretKeyRef
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                        - name
                  required:
                    - method
                operations:
                  default: []
                  maxItems: 128
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^\w[\w.-]*$
                      params:
                        default: {}
                        type: object
                        additionalProperties:
                          type: string
                          maxLength: 1024
                        maxProperties: 32
                      paramsFrom:
                        description: Params whose values are in Secrets. They override those in params.
                        maxItems: 32
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              minLength: 1
                              maxLength: 63
                              description: The param.
                            secretKeyRef:
                              type: object
                              properties:
                                name:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  description: A Secret in the same namespace, with the label motelet.dev/peripherals=true.
                                key:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[\w.-]+$
                              required:
                                - name
                                - key
                          required:
                            - name
                            - secretKeyRef
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                          - name
                    required:
                      - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                properties:
                  default: []
                  maxItems: 512
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^\w[\w.-]*$
                      params:
                        default: {}
                        description: How the driver reads and writes it.
                        type: object
                        additionalProperties:
                          type: string
                          maxLength: 1024
                        maxProperties: 32
                      paramsFrom:
                        description: Params whose values are in Secrets. They override those in params.
                        maxItems: 32
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              minLength: 1
                              maxLength: 63
                              description: The param.
                            secretKeyRef:
                              type: object
                              properties:
                                name:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  description: A Secret in the same namespace, with the label motelet.dev/peripherals=true.
                                key:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[\w.-]+$
                              required:
                                - name
                                - key
                          required:
                            - name
                            - secretKeyRef
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                          - name
                      unit:
                        description: Shown beside its value.
                        type: string
                        maxLength: 32
                      desired:
                        description: Written when it changes, and whenever the peripheral is connected anew.
                        type: string
                        maxLength: 1024
                      deadBand:
                        description: A number that has moved by no more than this is not reported.
                        type: number
                        minimum: 0
                    required:
                      - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                metrics:
                  default: []
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z_][a-z0-9_]*$
                        x-kubernetes-validations:
                          - rule: self != 'property'
                            message: this name is taken
                      params:
                        default: {}
                        description: How the driver reads it; with none, it is the property of this name.
                        type: object
                        additionalProperties:
                          type: string
                          maxLength: 1024
                        maxProperties: 32
                      paramsFrom:
                        description: Params whose values are in Secrets. They override those in params.
                        maxItems: 32
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              minLength: 1
                              maxLength: 63
                              description: The param.
                            secretKeyRef:
                              type: object
                              properties:
                                name:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  description: A Secret in the same namespace, with the label motelet.dev/peripherals=true.
                                key:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[\w.-]+$
                              required:
                                - name
                                - key
                          required:
                            - name
                            - secretKeyRef
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                          - name
                      type:
                        default: gauge
                        type: string
                        enum:
                          - gauge
                          - counter
                          - untyped
                      reporter:
                        description: Where each reading is sent.
                        type: object
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: A Peripheral of the type MetricsReporter on the same device.
                          params:
                            default: {}
                            type: object
                            additionalProperties:
                              type: string
                              maxLength: 1024
                            maxProperties: 32
                          paramsFrom:
                            description: Params whose values are in Secrets. They override those in params.
                            maxItems: 32
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 63
                                  description: The param.
                                secretKeyRef:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                      description: A Secret in the same namespace, with the label motelet.dev/peripherals=true.
                                    key:
                                      type: string
                                      maxLength: 253
                                      pattern: ^[\w.-]+$
                                  required:
                                    - name
                                    - key
                              required:
                                - name
                                - secretKeyRef
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                              - name
                        required:
                          - name
                    required:
                      - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                sampleInterval:
                  default: 1s
                  description: How often the device reads it; from 10ms to 576h.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('10ms') && duration(self) <= duration('576h')
                      message: must be from 10ms to 576h
                reportInterval:
                  default: 10s
                  description: The least time between two reports of changed values; from 100ms to 576h.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('100ms') && duration(self) <= duration('576h')
                      message: must be from 100ms to 576h
                timeout:
                  default: 5s
                  description: How long it may take to answer; from 10ms to 20s.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('10ms') && duration(self) <= duration('20s')
                      message: must be from 10ms to 20s
              required:
                - deviceName
                - connector
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                state:
                  description: Pending, Created, Connected, Errored, Removed, or Unknown while its device is offline.
                  type: string
                message:
                  type: string
                properties:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      reported:
                        type: string
                      unit:
                        type: string
                      time:
                        type: string
                        format: date-time
                        description: When that value was stored.
                    required:
                      - name
                      - reported
                      - time
                readings:
                  description: The first few values, for kubectl get.
                  type: string
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
          required:
            - spec
          x-kubernetes-validations: []
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetjobs.motelet.dev
spec:
  group: motelet.dev
  scope: Namespaced
  names:
    kind: FleetJob
    plural: fleetjobs
    singular: fleetjob
    shortNames:
      - fj
    categories:
      - motelet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Targeted
          type: integer
          jsonPath: .status.targeted
        - name: Waiting
          type: integer
          jsonPath: .status.waiting
        - name: Running
          type: integer
          jsonPath: .status.running
        - name: Succeeded
          type: integer
          jsonPath: .status.succeeded
        - name: Failed
          type: integer
          jsonPath: .status.failed
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Progressing")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Runs a pod once on each matching device of its namespace.
          properties:
            spec:
              type: object
              properties:
                selector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      maxProperties: 64
                    matchExpressions:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            maxItems: 1000
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        required:
                          - key
                          - operator
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: the selector cannot be changed; create another FleetJob
                  description: Over the Node labels of the namespace's devices. An empty one selects them all.
                includeNewDevices:
                  default: false
                  description: Also runs on devices that come to match later. The job then lasts until its deadline.
                  type: boolean
                template:
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                    spec:
                      type: object
                      properties:
                        restartPolicy:
                          type: string
                          enum:
                            - Never
                        nodeName:
                          type: string
                          x-kubernetes-validations:
                            - rule: self == ''
                              message: "leave it out: the selector chooses the devices"
                      x-kubernetes-preserve-unknown-fields: true
                      description: A pod's spec. It is checked when the first pod is made.
                  required:
                    - spec
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: the template cannot be changed; create another FleetJob
                  description: The pod that runs once on each device.
                rollout:
                  default: {}
                  type: object
                  properties:
                    canary:
                      default: 1
                      description: So many devices must succeed before the others start. A failure among them halts the job.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    maxConcurrent:
                      default: 50
                      description: Devices that are offline do not count.
                      type: integer
                      minimum: 1
                      maximum: 1000
                    maxFailures:
                      default: 0
                      description: The job halts when more devices than this have failed.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                suspend:
                  default: false
                  description: Starts nothing more; what runs goes on.
                  type: boolean
                retry:
                  default: 0
                  description: Raise this to run it again on the devices where it failed.
                  type: integer
                  minimum: 0
                  maximum: 2147483647
                activeDeadlineSeconds:
                  description: So long after its creation, its pods are stopped and no more start.
                  type: integer
                  minimum: 1
                  maximum: 2147483647
                ttlSecondsAfterFinished:
                  description: So long after it has succeeded or failed, it is deleted with its pods.
                  type: integer
                  minimum: 0
                  maximum: 2147483647
              required:
                - selector
                - template
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                observedRetry:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                phase:
                  description: Running, Suspended, Halted, Succeeded or Failed.
                  type: string
                targeted:
                  description: The sum of waiting, running, succeeded and failed.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                waiting:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                running:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                succeeded:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                failed:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                skipped:
                  description: Devices that were deleted, or ceased to match, before their turn.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                waitingFor:
                  description: The waiting devices, by reason.
                  type: object
                  additionalProperties:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                failures:
                  description: The commonest ways in which it failed, each with its first devices.
                  type: array
                  items:
                    type: object
                    properties:
                      devices:
                        type: array
                        items:
                          type: string
                      count:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                      reason:
                        type: string
                      message:
                        type: string
                    required:
                      - devices
                      - count
                      - reason
                      - message
                completionTime:
                  type: string
                  format: date-time
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                record:
                  description: What became of it on each device, compressed; "motelet job follow" prints it.
                  type: object
                  properties:
                    version:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                    data:
                      type: string
                  required:
                    - version
                    - data
          required:
            - spec
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 63
              message: the name must be at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devicepools.motelet.dev
spec:
  group: motelet.dev
  scope: Namespaced
  names:
    kind: DevicePool
    plural: devicepools
    singular: devicepool
    shortNames:
      - dp
      - pool
      - pools
    categories:
      - motelet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
      additionalPrinterColumns:
        - name: Target
          type: integer
          jsonPath: .status.target
        - name: Active
          type: integer
          jsonPath: .status.active
        - name: Waking
          type: integer
          jsonPath: .status.waking
        - name: Parking
          type: integer
          jsonPath: .status.parking
        - name: Standby
          type: integer
          jsonPath: .status.standby
        - name: Failed
          type: integer
          jsonPath: .status.wakeFailed
        - name: Min
          type: integer
          jsonPath: .spec.minSize
        - name: Max
          type: integer
          jsonPath: .spec.maxSize
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Price
          type: string
          jsonPath: .spec.pricePerHour
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps a number of matching devices awake, and the rest parked.
          properties:
            spec:
              type: object
              properties:
                selector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      maxProperties: 64
                    matchExpressions:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            maxItems: 1000
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        required:
                          - key
                          - operator
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                  description: Over spec.node.labels of the namespace's devices. An empty one selects them all.
                minSize:
                  default: 0
                  type: integer
                  minimum: 0
                  maximum: 100000
                maxSize:
                  default: 10
                  type: integer
                  minimum: 0
                  maximum: 100000
                replicas:
                  description: How many are awake. kubectl scale and the autoscaler set it. Without it, those that run stay awake.
                  type: integer
                  minimum: 0
                  maximum: 100000
                release:
                  description: Devices to park. The gateway takes each off this list once that has begun.
                  maxItems: 100000
                  type: array
                  items:
                    type: string
                    maxLength: 63
                limits:
                  description: No device is woken that would take its awake devices' capacity beyond these.
                  type: object
                  properties:
                    cpu:
                      type: string
                      maxLength: 32
                      pattern: ^\d{1,18}(\.\d{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                    memory:
                      type: string
                      maxLength: 32
                      pattern: ^\d{1,18}(\.\d{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                wakeDeadline:
                  default: 5m
                  description: How long a device has to become Ready.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s')
                      message: must be at least 1s
                retryAfter:
                  default: 10m
                  description: How long one that failed to wake is passed over.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s')
                      message: must be at least 1s
                maxWaking:
                  default: 50
                  description: So many wake at once.
                  type: integer
                  minimum: 1
                  maximum: 1000
                pricePerHour:
                  default: "0"
                  description: 'Of one device, in any currency, as text: "0.02".'
                  type: string
                  pattern: ^\d{1,9}(\.\d{1,9})?$
                gpu:
                  description: Gives its Nodes the label motelet.dev/gpu and the resource nvidia.com/gpu.
                  type: object
                  properties:
                    type:
                      type: string
                      minLength: 1
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                    count:
                      default: 1
                      type: integer
                      minimum: 1
                      maximum: 1024
                  required:
                    - type
                template:
                  description: What the autoscaler expects of its Nodes, laid over what the pool's devices have in common.
                  type: object
                  properties:
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                    taints:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          value:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          effect:
                            type: string
                            enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                        required:
                          - key
                          - effect
                    capacity:
                      description: Such as cpu and memory. All of it counts as allocatable.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 32
                        pattern: ^\d{1,18}(\.\d{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                      maxProperties: 64
                autoscaler:
                  description: Whether the autoscaler sees the pool, and what overrides the autoscaler's flags for it.
                  default: {}
                  type: object
                  properties:
                    enabled:
                      default: true
                      type: boolean
                    scaleDownUtilizationThreshold:
                      type: number
                      minimum: 0
                      maximum: 1
                    scaleDownGpuUtilizationThreshold:
                      type: number
                      minimum: 0
                      maximum: 1
                    scaleDownUnneededTime:
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                    scaleDownUnreadyTime:
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                    maxNodeProvisionTime:
                      type: string
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
              required:
                - selector
              x-kubernetes-validations:
                - rule: self.minSize <= self.maxSize
                  message: minSize must not be above maxSize
                - rule: "!has(self.replicas) || (has(oldSelf.replicas) && self.replicas == oldSelf.replicas) || (self.replicas >= self.minSize && self.replicas <= self.maxSize)"
                  message: replicas must be from minSize to maxSize
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                target:
                  description: spec.replicas within the bounds, or the pinned devices if they are more. Without spec.replicas, those that are awake.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                replicas:
                  description: The sum of active and waking.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                active:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                waking:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                parking:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                standby:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                wakeFailed:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                wakeable:
                  description: Parked devices that can be woken now.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
          required:
            - spec
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 63
              message: the name must be at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: advertisements.motelet.dev
spec:
  group: motelet.dev
  scope: Namespaced
  names:
    kind: Advertisement
    plural: advertisements
    singular: advertisement
    shortNames:
      - adv
      - offer
      - offers
    categories:
      - motelet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Accepted")].reason
        - name: Offered
          type: string
          jsonPath: .status.conditions[?(@.type=="Valid")].message
        - name: Received
          type: date
          jsonPath: .spec.offer.received
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Accepted")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Another cluster's offer of spare capacity, and what became of it.
          properties:
            spec:
              type: object
              properties:
                decision:
                  description: Yours, which overrules the gateway's maximum and price cap.
                  type: string
                  enum:
                    - Accept
                    - Refuse
                offer:
                  type: object
                  properties:
                    received:
                      type: string
                      format: date-time
                    validSeconds:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                      description: It expires so long after it was received.
                    platforms:
                      default: []
                      type: array
                      items:
                        type: object
                        properties:
                          architecture:
                            type: string
                          resources:
                            default: {}
                            description: For all guests together.
                            type: object
                            additionalProperties:
                              type: string
                          largestPod:
                            default: {}
                            description: What fits on one device.
                            type: object
                            additionalProperties:
                              type: string
                          images:
                            default: []
                            description: Already on some of the devices.
                            type: array
                            items:
                              type: string
                        required:
                          - architecture
                    prices:
                      default: {}
                      description: For an hour of a core, of a GiB, or of one of anything else.
                      type: object
                      additionalProperties:
                        type: string
                    withdrawn:
                      default: false
                      type: boolean
                    unreadable:
                      description: Why it could not be decoded.
                      type: string
                  required:
                    - received
                    - validSeconds
                  description: As the peer of the same name last sent it. The gateway writes it.
              required:
                - offer
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                phase:
                  description: Accepted, Pending, Refused, Expired or Withdrawn.
                  type: string
                acceptedPrices:
                  description: While the prices stay within these, a lowered cap does not apply.
                  type: object
                  additionalProperties:
                    type: string
                nodes:
                  description: The EdgeDevices that stand for its architectures, and so its Nodes.
                  type: array
                  items:
                    type: object
                    properties:
                      architecture:
                        type: string
                      device:
                        type: string
                    required:
                      - architecture
                      - device
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
          required:
            - spec
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 63
              message: the name must be at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devicedescriptions.internal.motelet.dev
spec:
  group: internal.motelet.dev
  scope: Namespaced
  names:
    kind: DeviceDescription
    plural: devicedescriptions
    singular: devicedescription
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: What a stock device has said of itself, and how far its restarts and updates have come.
          properties:
            spec:
              type: object
              properties:
                version:
                  type: integer
                data:
                  type: string
                  format: byte
              required:
                - version
                - data
          required:
            - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: joblogs.internal.motelet.dev
spec:
  group: internal.motelet.dev
  scope: Namespaced
  names:
    kind: JobLog
    plural: joblogs
    singular: joblog
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The gateway's own copy of output from basic devices' jobs. Read it with kubectl logs.
          properties:
            spec:
              type: object
              properties:
                data:
                  type: string
                  format: byte
                part:
                  type: integer
                parts:
                  type: integer
              required:
                - data
          required:
            - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: enrolmentrecords.internal.motelet.dev
spec:
  group: internal.motelet.dev
  scope: Namespaced
  names:
    kind: EnrolmentRecord
    plural: enrolmentrecords
    singular: enrolmentrecord
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: What the gateway remembers of an EdgeDevice or a JoinToken, so that neither an apply nor a deletion undoes it.
          properties:
            spec:
              type: object
              properties:
                version:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                deleted:
                  description: Since when its EdgeDevice or JoinToken is gone.
                  type: string
                  format: date-time
                device:
                  type: object
                  properties:
                    deviceUid:
                      type: string
                      description: Of the EdgeDevice that last had this name.
                    accepted:
                      type: array
                      items:
                        type: string
                      description: What lets it in, the oldest first.
                    listed:
                      type: array
                      items:
                        type: string
                      description: What spec.auth last had.
                    granted:
                      type: array
                      items:
                        type: string
                      description: Accepted by a command, though spec.auth may lack them.
                    former:
                      type: array
                      items:
                        type: string
                      description: What let it in before, and does so again once it is approved.
                    revoked:
                      type: array
                      items:
                        type: string
                      description: Never accepted again, the oldest first.
                    isWaiting:
                      description: A device has dialled with one of the former.
                      type: boolean
                    isMarked:
                      description: spec.auth had `revoked`.
                      type: boolean
                    isHeld:
                      description: The spec had `awaitingApproval`.
                      type: boolean
                    isBarred:
                      description: A login at an external broker does not let it in.
                      type: boolean
                    certifiedSince:
                      description: Earlier certificates were revoked before there was a record.
                      type: string
                      format: date-time
                    own:
                      type: object
                      properties:
                        install:
                          type: object
                          properties:
                            attempt:
                              type: integer
                              minimum: -9007199254740991
                              maximum: 9007199254740991
                            state:
                              type: string
                            reason:
                              type: string
                            message:
                              type: string
                          required:
                            - attempt
                            - state
                        isParked:
                          type: boolean
                        isRetiring:
                          type: boolean
                        fields:
                          description: What enrolment gave the EdgeDevice, and no manifest has.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                    inherited:
                      description: From an earlier EdgeDevice of this name, for the same hardware.
                      type: object
                      properties:
                        install:
                          type: object
                          properties:
                            attempt:
                              type: integer
                              minimum: -9007199254740991
                              maximum: 9007199254740991
                            state:
                              type: string
                            reason:
                              type: string
                            message:
                              type: string
                          required:
                            - attempt
                            - state
                        isParked:
                          type: boolean
                        isRetiring:
                          type: boolean
                        fields:
                          description: What enrolment gave the EdgeDevice, and no manifest has.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                  required:
                    - deviceUid
                    - accepted
                    - listed
                    - granted
                    - former
                    - revoked
                token:
                  type: object
                  properties:
                    used:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                  required:
                    - used
              required:
                - version
          required:
            - spec
