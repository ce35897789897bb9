{{- $serves := eq (include "kubesweep.command" .) "serve" }}
{{- $labels := include "kubesweep.labels" . | fromYaml }}
{{- if (.Values.serviceMonitor).enabled }}
{{- if not $serves }}{{ fail "serviceMonitor needs mode=serve: a CronJob pushes its metrics, with pushgateway.secret" }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ merge dict (.Values.serviceMonitor.labels | default dict) $labels | toJson }}}
spec:
  selector: {matchLabels: {{ include "kubesweep.selector" . }}}
  endpoints: [{port: metrics}]
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
{{- if not (or $serves (.Values.pushgateway).secret) }}{{ fail "prometheusRule needs metrics: set mode=serve, or pushgateway.secret" }}{{ end }}
{{- $release := ternary (printf "job=%q, namespace=%q" .Release.Name .Release.Namespace) (printf `job="%s.%s"` .Release.Name .Release.Namespace) $serves }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ merge dict (.Values.prometheusRule.labels | default dict) $labels | toJson }}}
spec: {{ .Files.Get "files/alerts.yaml" | replace `job!=""` $release | fromYaml | toJson }}
{{- end }}
