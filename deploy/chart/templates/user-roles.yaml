{{- range (.Files.Get "files/rules.yaml" | fromYaml).userRoles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "motelet.name" $ }}-{{ .name }}
  labels: {{ toJson .labels }}
rules: {{- toYaml .rules | nindent 2 }}
{{- end }}
