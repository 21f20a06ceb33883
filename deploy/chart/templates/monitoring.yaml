{{- $name := printf "%s-metrics" (include "motelet.name" .) }}
{{- if .Values.monitoring.serviceMonitor }}
# A Service of its own, since the devices' is public.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "motelet.selector" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "motelet.selector" . | nindent 4 }}
  ports: [{ name: http, port: 8080, targetPort: http }]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector:
    matchLabels: {{- include "motelet.selector" . | nindent 6 }}
  endpoints: [{ port: http }]
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- $own := printf "namespace=%q" .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  groups:
    - name: motelet
      rules:
        - alert: MoteletNoLeader
          expr: absent(motelet_leader{ {{- $own -}} } == 1)
          for: 2m
          labels: { severity: critical }
          annotations: { summary: 'No gateway leads, so fleet jobs, pools and offline devices are unattended.' }
        - alert: MoteletReplicaCutOff
          expr: motelet_fenced{ {{- $own -}} } == 1
          for: 2m
          labels: { severity: warning }
          annotations: { summary: 'A gateway cannot reach the API server.' }
        - alert: MoteletWorkIsLate
          expr: motelet_queue_oldest_seconds{ {{- $own -}} } > 20
          for: 5m
          labels: { severity: warning }
          annotations: { summary: 'Work waits in a queue; if it is that of the Leases, Nodes will turn NotReady.' }
        - alert: MoteletWorkKeepsFailing
          expr: motelet_queue_failing{ {{- $own -}} } > 0
          for: 15m
          labels: { severity: warning }
          annotations: { summary: "Work is being retried; the gateway's log has the cause." }
        - alert: MoteletManyDevicesOffline
          expr: sum(motelet_devices{ {{- $own }},state="offline"}) / sum(motelet_devices{ {{- $own -}} }) > 0.25
          for: 15m
          labels: { severity: warning }
          annotations: { summary: 'Over a quarter of the devices are offline.' }
{{- end }}
