{{- /* Keeps the range that devices' Nodes share from real nodes. */}}
{{- $name := printf "%s-node-range" (include "motelet.name" .) }}
{{- $specs := (.Files.Get "files/rules.yaml" | fromYaml).nodeRange }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: {{ $name }} }
spec: {{- toYaml $specs.policy | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: {{ $name }} }
spec: {{- toYaml (set $specs.binding "policyName" $name) | nindent 2 }}
