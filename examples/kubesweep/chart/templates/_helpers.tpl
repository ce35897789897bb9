{{/* The keep label stops a rule from deleting what runs it. */}}
{{- define "kubesweep.labels" -}}
{app.kubernetes.io/name: kubesweep, app.kubernetes.io/part-of: kubesweep, app.kubernetes.io/instance: {{ .Release.Name | quote }}, kubesweep.io/keep: "true"}
{{- end }}

{{/* The arguments of "kubesweep run" that the roles depend on, as a JSON list. */}}
{{- define "kubesweep.args" -}}
{{- $args := .Values.args | default (list "--all-namespaces" "--dry-run") }}
{{- with .Values.backup }}
{{- if .claim }}
{{- $args = concat $args (list "--backup=/backups" (print "--backup-keep=" .keep)) }}
{{- if .recipient }}{{ $args = append $args (print "--backup-recipient=" .recipient) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $args }}
{{- end }}

{{/* The arguments that choose what to restore or to look up, as a JSON list. */}}
{{- define "kubesweep.choice" -}}
{{- $args := .args | default list }}
{{- with .object }}{{ $args = append $args . }}{{ end }}
{{- with .namespace }}{{ $args = append $args (print "--namespace=" .) }}{{ end }}
{{- with .run }}{{ $args = append $args (print "--run=" .) }}{{ end }}
{{- toJson $args }}
{{- end }}
