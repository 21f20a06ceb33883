{{- $name := printf "%s-gateway" (include "motelet.name" .) }}
{{- $own := .Release.Namespace }}
{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $to := dict "kind" "ServiceAccount" "name" $name "namespace" $own }}
{{- $cluster := $rules.cluster }}
{{- if not .Values.kubeletCsr }}
{{- $cluster = list }}
{{- range $rules.cluster }}{{ if not (has "certificatesigningrequests" .resources) }}{{ $cluster = append $cluster . }}{{ end }}{{ end }}
{{- else if eq .Values.kubeletCsr "approve" }}
{{- $cluster = concat $cluster $rules.csrApproval }}
{{- end }}
{{- $caRule := dict "apiGroups" (list "") "resources" (list "secrets" "configmaps") "resourceNames" (list "motelet-ca") "verbs" (list "get" "list" "watch") }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: {{ $name }}, namespace: {{ quote $own }} }
{{- include "motelet.grant" (dict "name" $name "account" $to "rules" (concat $cluster (ternary list $rules.namespaced (not (empty .Values.namespaces))))) }}
{{- include "motelet.grant" (dict "name" $name "account" $to "namespace" "kube-node-lease" "rules" $rules.nodeLeases) }}
{{- include "motelet.grant" (dict "name" (printf "%s-own" $name) "account" $to "namespace" $own "rules" (append $rules.own $caRule)) }}

{{- /* Whoever makes a token reads the CA's certificate. */}}
{{- $everyone := dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" "system:authenticated" }}
{{- $reading := dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list "motelet-ca") "verbs" (list "get") }}
{{- include "motelet.grant" (dict "name" (printf "%s-ca-reader" (include "motelet.name" .)) "account" $everyone "namespace" $own "rules" (list $reading)) }}

{{- range .Values.namespaces }}
{{- include "motelet.grant" (dict "name" $name "account" $to "namespace" . "rules" $rules.namespaced) }}
{{- end }}
{{- if .Values.namespaces }}
{{- /* The CA of the kubelet API's callers, and Events about Nodes. */}}
{{- include "motelet.grant" (dict "name" (printf "%s-client-ca" $name) "account" $to "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}
{{- $events := dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "patch") }}
{{- include "motelet.grant" (dict "name" (printf "%s-events" $name) "account" $to "namespace" "default" "rules" (list $events)) }}
{{- end }}
