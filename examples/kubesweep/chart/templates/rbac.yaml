{{- if and (not .Values.roles) (or .Values.rules .Values.args .Values.backup.claim) }}
{{- fail (printf "these settings need their own roles. Run: kubesweep run -f RULES %s --print-rbac > roles.yaml; then add --set-file roles=roles.yaml" (include "kubesweep.args" . | fromJsonArray | join " ")) }}
{{- end }}
{{- $name := print .Release.Name "." .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "kubesweep.labels" . }}}
{{- range regexSplit "(?m)^---\\s*$" (.Values.roles | default (.Files.Get "files/roles.yaml")) -1 }}
{{- $role := fromYaml . }}
{{- if not (has $role.kind (list "Role" "ClusterRole")) }}{{ fail "roles is not what --print-rbac prints" }}{{ end }}
{{- $metadata := dict "name" $name "labels" (include "kubesweep.labels" $ | fromYaml) | merge (pick $role.metadata "namespace") | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}
metadata: {{ $metadata }}
rules: {{ toJson $role.rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role.kind }}, name: {{ $name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ $.Release.Name | quote }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
