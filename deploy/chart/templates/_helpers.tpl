{{/* Named by its content, so that an old pod that restarts during a rollout cannot read another prefix's key. */}}
{{- define "wopf.keyFile" -}}
key-{{ toJson . | sha256sum | trunc 16 }}.pub
{{- end }}

{{- define "wopf.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}
