# Runs once on one of the devices of the namespace "default".
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  backoffLimit: 0
  # A Job retries with a new pod. These two keep it from doing so while the first may have run.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: FailJob
        onPodConditions:
          - { type: motelet.dev/Interrupted, status: 'True' }
  template:
    spec:
      runtimeClassName: motelet-default
      restartPolicy: Never
      containers:
        - name: hello
          image: motelet.internal/host
          command: [sh, -c, 'echo "Hello from $DEVICE, running $(uname -sm)"']
          env:
            - name: DEVICE
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
