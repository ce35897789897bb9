{{- if .Values.serviceAccount }}
{{- if .Values.roles }}{{ fail "give serviceAccount or roles, not both: the chart binds no roles to an account of yours" }}{{ end }}
{{- else }}
{{- $command := include "kubesweep.command" . }}
{{- $advice := printf "Run: kubesweep %s -f RULES %s --print-rbac > roles.yaml; then add --set-file roles=roles.yaml" $command (include "kubesweep.args" . | fromJsonArray | join " ") }}
{{- if and (not .Values.roles) (or .Values.rules .Values.args .Values.backup.claim) }}
{{- fail (print "these settings need their own roles. " $advice) }}
{{- end }}
{{- $name := print .Release.Name "." .Release.Namespace }}
{{- $roles := list }}
{{- $watches := false }}
{{- range regexSplit "(?m)^---\\s*$" (.Values.roles | default (.Files.Get (eq $command "serve" | ternary "files/roles-serve.yaml" "files/roles.yaml"))) -1 }}
{{- $role := fromYaml . }}
{{- if not (has $role.kind (list "Role" "ClusterRole")) }}{{ fail "roles is not what --print-rbac prints" }}{{ end }}
{{- range $role.rules }}{{ $watches = or $watches (has "watch" .verbs) (has "*" .verbs) }}{{ end }}
{{- $roles = append $roles (dict "kind" $role.kind "rules" $role.rules "metadata" (set (pick $role.metadata "namespace") "name" $name)) }}
{{- end }}
{{- if eq $command "serve" }}
{{- if not $watches }}{{ fail (print "these roles are not those of a server, which watches. " $advice) }}{{ end }}
{{- /* The server holds its Lease, and reads what its Pods need so as to keep it. */}}
{{- $own := list .Release.Name }}
{{- $rules := list
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create"))
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "update") "resourceNames" $own)
  (dict "apiGroups" (list "apps") "resources" (list "deployments") "verbs" (list "list") "resourceNames" $own)
  (dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "list") "resourceNames" $own) }}
{{- $roles = append $roles (dict "kind" "Role" "rules" $rules "metadata" (dict "name" (print $name ".self") "namespace" .Release.Namespace)) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "kubesweep.metadata" . }}
{{- range $roles }}
{{- $metadata := set .metadata "labels" (include "kubesweep.labels" $ | fromYaml) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{ $metadata }}
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .metadata.name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ $.Release.Name | quote }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
{{- end }}
