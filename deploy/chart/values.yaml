image:
  # Build it from deploy/Dockerfile, and push it where your cluster can pull it.
  repository: motelet
  # By default the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Confines the gateway, and its permissions to pods and Secrets, to these namespaces. Empty is all.
namespaces: []

crds:
  # They stay when the chart is uninstalled, and with them every device's credentials.
  install: true

# Where devices connect. The balancer must pass TLS through.
service:
  type: LoadBalancer
  annotations: {}
  mqttsPort: 8883
  # For networks that let only HTTPS out, such as 443; 0 is none.
  wssPort: 0

# "[::]" in a cluster with IPv6 pods.
bindAddress: 0.0.0.0

tls:
  # More names for the gateway's own certificate, for devices with a password.
  names: []
  # A kubernetes.io/tls Secret to serve to those instead.
  secretName: ''

# "request" or "approve", if the API server checks kubelets' certificates.
kubeletCsr: ''

autoscaler:
  # A Secret with tls.crt, tls.key and ca.crt. With it, the gateway serves the cluster autoscaler on port 8086.
  secretName: ''

# More flags of "motelet gateway", such as --max-offers=0.
extraArgs: []

# About 150 KiB for each device that one replica may come to hold, and 100 MiB besides.
resources:
  requests: { cpu: 100m, memory: 256Mi }

nodeSelector: {}
tolerations: []
podAnnotations: {}
priorityClassName: ''

# Both need the Prometheus operator.
monitoring:
  serviceMonitor: false
  alerts: false
  labels: {}
