{{/* The keep label stops a rule from deleting what runs it. */}}
{{- define "kubesweep.labels" -}}
{app.kubernetes.io/name: kubesweep, app.kubernetes.io/part-of: kubesweep, app.kubernetes.io/instance: {{ .Release.Name | quote }}, kubesweep.io/keep: "true"}
{{- end }}

{{- define "kubesweep.metadata" -}}
{name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "kubesweep.labels" . }}}
{{- end }}

{{- define "kubesweep.selector" -}}
{app.kubernetes.io/name: kubesweep, app.kubernetes.io/instance: {{ .Release.Name | quote }}, app.kubernetes.io/component: serve}
{{- end }}

{{/* The subcommand. After --reuse-values, the values of a newer chart are absent. */}}
{{- define "kubesweep.command" -}}
{{- get (dict "cronjob" "run" "serve" "serve") (.Values.mode | default "cronjob" | toString) | required "mode is cronjob or serve" }}
{{- end }}

{{- define "kubesweep.account" -}}
{{- .Values.serviceAccount | default .Release.Name }}
{{- end }}

{{/* The rules' ConfigMap. A Pod that is being replaced must not take up rules that were meant for other arguments, such as --dry-run. */}}
{{- define "kubesweep.configMap" -}}
{{- .Release.Name }}{{ if eq (include "kubesweep.command" .) "serve" }}-{{ include "kubesweep.args" . | sha256sum | trunc 8 }}{{ end }}
{{- end }}

{{/* All arguments of the command that carries out the rules, as a JSON list. */}}
{{- define "kubesweep.commandLine" -}}
{{- $args := concat (list (include "kubesweep.command" .) "--filename=/input/rules.yaml") (include "kubesweep.args" . | fromJsonArray) }}
{{- with .Values.clusterName }}{{ $args = append $args (print "--cluster-name=" .) }}{{ end }}
{{- toJson $args }}
{{- end }}

{{/* The arguments that the roles depend on, as a JSON list. */}}
{{- define "kubesweep.args" -}}
{{- $args := .Values.args | default (list "--all-namespaces" "--dry-run") }}
{{- with .Values.backup }}
{{- if .claim }}
{{- $args = concat $args (list "--backup=/backups" (print "--backup-keep=" .keep)) }}
{{- if .recipient }}{{ $args = append $args (print "--backup-recipient=" .recipient) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson (toStrings $args) }}
{{- end }}

{{/* The arguments that choose what to restore or to look up, as a JSON list. */}}
{{- define "kubesweep.choice" -}}
{{- $args := .args | default list }}
{{- with .object }}{{ $args = append $args . }}{{ end }}
{{- with .namespace }}{{ $args = append $args (print "--namespace=" .) }}{{ end }}
{{- with .run }}{{ $args = append $args (print "--run=" .) }}{{ end }}
{{- toJson $args }}
{{- end }}
