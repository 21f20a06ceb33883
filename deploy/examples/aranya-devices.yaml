# Two devices as aranya describes them, for `motelet device import`. They are not for kubectl apply.
apiVersion: aranya.arhat.dev/v1alpha1
kind: EdgeDevice
metadata:
  name: greenhouse
  namespace: edge
spec:
  connectivity:
    method: mqtt
    mqtt:
      broker: broker.example.com:8883
      topicNamespace: farm/greenhouse
  node:
    labels:
      site: orchard
    annotations:
      example.com/location: Behind the barn
    taints:
      - { key: example.com/humid, value: 'true', effect: NoSchedule }
    metrics:
      enabled: true
      collect: [cpu, meminfo]
  pod:
    allocatable: 4
  metricsReporters:
    - name: barn
      connector: { method: mqtt, target: 'barn.example.com:1883' }
  peripherals:
    - name: vent
      connector:
        method: serial
        target: /dev/ttyUSB0
        params: { baud_rate: '19200' }
      operations:
        - name: open
          pseudoCommand: air
          params: { value: OPEN }
      metrics:
        - name: angle
          valueType: gauge
          params: { request: ANGLE }
          reportMethod: WithReporter
          reporterName: barn
          reporterParams: { pub_topic: farm/vent }
---
apiVersion: aranya.arhat.dev/v1alpha1
kind: EdgeDevice
metadata:
  name: weighbridge
  namespace: edge
spec:
  connectivity:
    method: grpc
  storage:
    enabled: true
