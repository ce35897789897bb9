{{- $jobs := list }}
{{- $account := include "kubesweep.account" . }}
{{- if eq (include "kubesweep.command" .) "run" }}
{{- $job := dict "name" .Release.Name "account" $account "args" (include "kubesweep.commandLine" . | fromJsonArray) "suspend" false "input" (dict "configMap" (dict "name" .Release.Name)) }}
{{- with (.Values.pushgateway).secret }}
{{- $_ := set $job "args" (concat $job.args (list (print "--push-metrics=" $.Release.Name "." $.Release.Namespace) (print "--push-period=" ($.Values.pushgateway.period | default "1d")))) }}
{{- $_ := set $job "env" (list (dict "name" "KUBESWEEP_PUSHGATEWAY_URL" "valueFrom" (dict "secretKeyRef" (dict "name" (toString .) "key" "url")))) }}
{{- end }}
{{- $jobs = append $jobs $job }}
{{- end }}
{{- if .Values.backup.claim }}
{{- $history := concat (list "history" "/backups") (include "kubesweep.choice" .Values.history | fromJsonArray) }}
{{- $jobs = append $jobs (dict "name" (print .Release.Name "-history") "account" $account "args" $history "suspend" true "input" (dict "emptyDir" dict)) }}
{{- end }}
{{- with .Values.restore }}
{{- if .serviceAccount }}
{{- $_ := required "restore.serviceAccount needs backup.claim" $.Values.backup.claim }}
{{- $choice := include "kubesweep.choice" . | fromJsonArray }}
{{- if not (or .object .run .args) }}{{ $choice = append $choice "--run=latest" }}{{ end }}
{{- $job := dict "name" (print $.Release.Name "-restore") "account" .serviceAccount "args" (concat (list "restore" "/backups") $choice) "suspend" true "input" (dict "emptyDir" dict) }}
{{- if .identitySecret }}
{{- $_ := set $job "input" (dict "secret" (dict "secretName" .identitySecret)) }}
{{- $_ := set $job "args" (append $job.args "--identity=/input/identity") }}
{{- end }}
{{- $jobs = append $jobs $job }}
{{- end }}
{{- end }}

{{- range $jobs }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: {{ .name | quote }}, namespace: {{ $.Release.Namespace | quote }}, labels: {{ include "kubesweep.labels" $ }}}
spec:
  schedule: {{ $.Values.schedule | quote }}
  suspend: {{ .suspend }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 2100 # five minutes more than the program's own --timeout
      ttlSecondsAfterFinished: 86400
      template:
        spec:
          {{- include "kubesweep.pod" (set . "root" $) | nindent 10 }}
{{- end }}
