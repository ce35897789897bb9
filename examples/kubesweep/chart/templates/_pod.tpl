{{/* A Pod's spec. It takes the chart's root, an account, args, more env, the source of /input, and whether it serves. */}}
{{- define "kubesweep.pod" -}}
{{- $values := .root.Values -}}
{{- $env := concat ($values.env | default list) (.env | default list) -}}
{{- if not (contains `"name":"GOMEMLIMIT"` (toJson $env)) -}}
{{- $env = append ($env | default list) (dict "name" "GOMEMLIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))) -}}
{{- end -}}
serviceAccountName: {{ .account | quote }}
restartPolicy: {{ if .serves }}Always{{ else }}Never{{ end }}
securityContext: {{ toJson $values.podSecurityContext }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
{{- if and $values.backup.claim (eq (include "kubesweep.command" .root) "serve") }}
affinity: # a ReadWriteOnce volume can be shared only on the server's node
  podAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ include "kubesweep.selector" .root }}}}
{{- end }}
imagePullSecrets: [{{ range $values.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
containers:
  - name: kubesweep
    image: {{ required "image is required: build one with make images" $values.image | quote }}
    args: {{ toStrings .args | toJson | replace "$" "$$" }}
    env: {{ toJson $env }}
    resources: {{ toJson $values.resources }}
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    {{- if .serves }}
    ports: [{name: metrics, containerPort: 8080}]
    startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
    livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
    readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
    {{- end }}
    volumeMounts:
      - {name: input, mountPath: /input, readOnly: true}
      {{- if $values.backup.claim }}
      - {name: backups, mountPath: /backups}
      {{- end }}
volumes:
  - {{ merge (dict "name" "input") .input | toJson }}
  {{- with $values.backup.claim }}
  - {name: backups, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
{{- end }}
