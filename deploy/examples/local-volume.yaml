# A directory on the device pi-1 whose data outlives its pods. The directory must exist, and the agent
# needs --allow containers,host-path.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pi-1-readings
spec:
  capacity: { storage: 1Gi }
  accessModes: [ReadWriteOnce]
  storageClassName: device-local
  local: { path: /srv/readings }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{ key: kubernetes.io/hostname, operator: In, values: [pi-1] }]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: readings
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: device-local
  resources: { requests: { storage: 1Gi } }
---
apiVersion: v1
kind: Pod
metadata:
  name: recorder
spec:
  runtimeClassName: motelet-default
  restartPolicy: Never
  securityContext: { runAsUser: 1000, fsGroup: 1000 }
  volumes: [{ name: readings, persistentVolumeClaim: { claimName: readings } }]
  containers:
    - name: recorder
      image: busybox:1.37
      command: [sh, -c, 'date >>/readings/log; cat /readings/log']
      volumeMounts: [{ name: readings, mountPath: /readings }]
