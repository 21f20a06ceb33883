# Runs once on each device with the label site=north, also on those that are off today.
# "motelet job follow disk-usage" prints the results.
# It has no ttlSecondsAfterFinished: the finished job is what keeps the next apply from running it again.
apiVersion: motelet.dev/v1alpha1
kind: FleetJob
metadata:
  name: disk-usage
spec:
  selector:
    matchLabels: { site: north }
  rollout: { canary: 1, maxConcurrent: 50, maxFailures: 0 }
  activeDeadlineSeconds: 86400
  template:
    spec:
      containers:
        - name: main
          image: motelet.internal/host
          command: [df, -h, /]
