apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "kubesweep.labels" . }}}
data:
  rules.yaml: {{ .Values.rules | default (.Files.Get "files/rules.yaml") | toJson }}

{{- $run := concat (list "run" "--filename=/input/rules.yaml") (include "kubesweep.args" . | fromJsonArray) }}
{{- $jobs := list (dict "name" .Release.Name "account" .Release.Name "args" $run "suspend" false "input" (dict "configMap" (dict "name" .Release.Name))) }}
{{- if .Values.backup.claim }}
{{- $history := concat (list "history" "/backups") (include "kubesweep.choice" .Values.history | fromJsonArray) }}
{{- $jobs = append $jobs (dict "name" (print .Release.Name "-history") "account" .Release.Name "args" $history "suspend" true "input" (dict "emptyDir" dict)) }}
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
          serviceAccountName: {{ .account | quote }}
          restartPolicy: Never
          securityContext: {{ toJson $.Values.podSecurityContext }}
          nodeSelector: {{ toJson $.Values.nodeSelector }}
          tolerations: {{ toJson $.Values.tolerations }}
          imagePullSecrets: [{{ range $.Values.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
          containers:
            - name: kubesweep
              image: {{ required "image is required: build one with make images" $.Values.image | quote }}
              args: {{ toStrings .args | toJson | replace "$" "$$" }}
              env: {{ toJson $.Values.env }}
              resources: {{ toJson $.Values.resources }}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: input, mountPath: /input, readOnly: true}
                {{- if $.Values.backup.claim }}
                - {name: backups, mountPath: /backups}
                {{- end }}
          volumes:
            - {{ merge (dict "name" "input") .input | toJson }}
            {{- with $.Values.backup.claim }}
            - {name: backups, persistentVolumeClaim: {claimName: {{ quote . }}}}
            {{- end }}
{{- end }}
