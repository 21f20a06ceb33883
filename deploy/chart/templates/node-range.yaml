{{- include "motelet.nodeRange" (dict "root" . "name" (include "motelet.name" .)) }}
