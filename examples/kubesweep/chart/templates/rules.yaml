apiVersion: v1
kind: ConfigMap
metadata: {name: {{ include "kubesweep.configMap" . | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "kubesweep.labels" . }}}
data:
  rules.yaml: {{ .Values.rules | default (.Files.Get "files/rules.yaml") | toJson }}
