# A thermometer with no hardware behind it: the simulated driver makes its values up.
# The agent on device-1 needs --allow peripherals.
apiVersion: motelet.dev/v1alpha1
kind: Peripheral
metadata:
  name: simulated-thermometer
  labels: { motelet.dev/simulated: 'true' }
spec:
  deviceName: device-1
  class: thermometer
  connector: { method: simulated }
  reportInterval: 2s
  properties:
    - { name: celsius, params: { name: celsius, min: '18', max: '24' } }
    - { name: setpoint, params: { name: setpoint }, desired: '21' }
  operations:
    - { name: measure, params: { name: celsius, min: '18', max: '24' } }
