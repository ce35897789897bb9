{{- if eq (include "kubesweep.command" .) "serve" }}
{{- if (.Values.pushgateway).secret }}{{ fail "pushgateway is for mode=cronjob: a server is scraped, as with serviceMonitor.enabled" }}{{ end }}
{{- /* A longer name would be cut in those of the Pods, by which the program finds its Deployment. */}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,45}$" .Release.Name) }}{{ fail "with mode=serve, the release's name starts with a letter, has no dot, and has at most 46 characters" }}{{ end }}
{{- $selector := include "kubesweep.selector" . }}
{{- $labels := merge (fromYaml $selector) (include "kubesweep.labels" . | fromYaml) | toJson }}
{{- $args := concat (include "kubesweep.commandLine" . | fromJsonArray) (list "--listen=:8080" "--leader-elect" (print "--leader-elect-name=" .Release.Name) (print "--leader-elect-namespace=" .Release.Namespace)) }}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{ include "kubesweep.metadata" . }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ $labels }}}
spec:
  selector: {{ $selector }}
  ports: [{name: metrics, port: 8080, targetPort: metrics}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "kubesweep.metadata" . }}
spec:
  replicas: {{ hasKey .Values "replicas" | ternary .Values.replicas 1 | int }}
  selector: {matchLabels: {{ $selector }}}
  strategy:
    type: RollingUpdate
    {{- if .Values.backup.claim }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%} # a new Pod could be waiting for an old one's volume
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      {{- include "kubesweep.pod" (dict "root" . "serves" true "account" (include "kubesweep.account" .) "args" $args "input" (dict "configMap" (dict "name" (include "kubesweep.configMap" .)))) | nindent 6 }}
{{- end }}
