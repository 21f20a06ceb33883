{{- $name := printf "%s-gateway" (include "motelet.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "motelet.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "motelet.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "motelet.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "motelet.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      # The handover, and time to write the last results.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "motelet.selector" . | nindent 14 }}
      containers:
        - name: gateway
          {{- include "motelet.container" . | nindent 10 }}
          args:
            - gateway
            - --namespace={{ .Release.Namespace }}
            - --listen=mqtts://{{ .Values.bindAddress }}:8883
            {{- if .Values.service.wssPort }}
            - --listen=wss://{{ .Values.bindAddress }}:8443
            {{- end }}
            - --kubelet={{ .Values.bindAddress }}:10250
            - --advertise-address=$(POD_IP)
            - --http={{ .Values.bindAddress }}:8080
            - --state-dir=/var/lib/motelet/gateway
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- range .Values.tls.names }}
            - {{ printf "--tls-name=%s" . | quote }}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/motelet/tls/tls.crt
            - --tls-key=/etc/motelet/tls/tls.key
            {{- end }}
            {{- with .Values.kubeletCsr }}
            - --kubelet-csr={{ . }}
            {{- end }}
            {{- if .Values.autoscaler.secretName }}
            - --autoscaler={{ .Values.bindAddress }}:8086
            - --autoscaler-cert=/etc/motelet/autoscaler/tls.crt
            - --autoscaler-key=/etc/motelet/autoscaler/tls.key
            - --autoscaler-client-ca=/etc/motelet/autoscaler/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          ports:
            - { name: mqtts, containerPort: 8883 }
            {{- if .Values.service.wssPort }}
            - { name: wss, containerPort: 8443 }
            {{- end }}
            - { name: kubelet, containerPort: 10250 }
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 4
          # Patient: a restart in a storm of devices would only start another.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 8
            failureThreshold: 6
          volumeMounts:
            - { name: state, mountPath: /var/lib/motelet }
            {{- range list "tls" "autoscaler" }}
            {{- if (get $.Values .).secretName }}
            - { name: {{ . }}, mountPath: /etc/motelet/{{ . }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        - { name: state, emptyDir: {} }
        {{- range $volume := list "tls" "autoscaler" }}
        {{- with (get $.Values $volume).secretName }}
        - { name: {{ $volume }}, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "motelet.selector" . | nindent 4 }}
  ports:
    - { name: mqtts, port: {{ .Values.service.mqttsPort }}, targetPort: mqtts }
    {{- with .Values.service.wssPort }}
    - { name: wss, port: {{ . }}, targetPort: wss }
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "motelet.selector" . | nindent 6 }}
