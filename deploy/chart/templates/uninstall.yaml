{{- /* Runs once the gateways are gone, which would otherwise make their Nodes again. Its permissions exist only meanwhile. */}}
{{- $name := printf "%s-uninstall" (include "motelet.name" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $to := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace }}
{{- $rules := .Files.Get "files/uninstall-rules.yaml" | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ toJson $hook }}
{{- $grant := dict "name" $name "account" $to "annotations" $hook }}
{{- include "motelet.grant" (merge (dict "rules" (concat $rules.cluster (ternary list $rules.namespaced (not (empty .Values.namespaces))))) $grant) }}
{{- range list "kube-node-lease" .Release.Namespace }}
{{- include "motelet.grant" (merge (dict "name" (printf "%s-leases" $name) "namespace" . "rules" $rules.leases) $grant) }}
{{- end }}
{{- range .Values.namespaces }}
{{- include "motelet.grant" (merge (dict "namespace" . "rules" $rules.namespaced) $grant) }}
{{- end }}
{{- /* The release's own is gone by now, and each Node that the job deletes frees the range while others still have it. */}}
{{- include "motelet.nodeRange" (dict "root" . "name" $name "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    spec:
      {{- include "motelet.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - name: uninstall
          {{- include "motelet.container" . | nindent 10 }}
          args:
            - uninstall
            - --namespace={{ .Release.Namespace }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
