{{- define "motelet.name" -}}
{{ .Release.Name | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "motelet.selector" -}}
app.kubernetes.io/name: motelet
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/component: gateway
{{- end }}

{{/* What the gateway's pods and that of the uninstall job have in common. */}}
{{- define "motelet.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
# Never on a device, whatever it tolerates.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{ key: motelet.dev/namespace, operator: DoesNotExist }]
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ quote .Values.priorityClassName }}
imagePullSecrets:
  {{- range .Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}

{{- define "motelet.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/*
A role and its binding to "account". With "namespace" it is a Role there, and otherwise a ClusterRole.
Without "rules" the role exists already, and is called "role".
*/}}
{{- define "motelet.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := dict "name" .name "annotations" (.annotations | default dict) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .role | default .name }} }
subjects: [{{ toJson .account }}]
{{- end }}

{{/* The policy, named after "name", that keeps the range which devices' Nodes share from real nodes. */}}
{{- define "motelet.nodeRange" }}
{{- $metadata := dict "name" (printf "%s-node-range" .name) "annotations" (.annotations | default dict) }}
{{- $specs := (.root.Files.Get "files/rules.yaml" | fromYaml).nodeRange }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson $metadata }}
spec: {{- toYaml $specs.policy | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $metadata }}
spec: {{- toYaml (set $specs.binding "policyName" $metadata.name) | nindent 2 }}
{{- end }}
