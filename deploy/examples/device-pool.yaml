# Keeps the namespace's devices with the label use=spare parked until they are needed.
# Those that run already stay awake until it is given a size.
# It leaves replicas out, so that applying it again does not undo kubectl scale.
apiVersion: motelet.dev/v1alpha1
kind: DevicePool
metadata:
  name: spares
spec:
  selector:
    matchLabels: { use: spare }
  minSize: 0
  maxSize: 10
  pricePerHour: '0.02'
