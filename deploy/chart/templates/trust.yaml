{{- if or .Values.trustKeys .Values.registries.ca }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: wopf-trust
  namespace: {{ .Release.Namespace | quote }}
data:
  {{- range .Values.trustKeys }}
  {{ include "wopf.keyFile" . }}: {{ toJson .key }}
  {{- end }}
  {{- with .Values.registries.ca }}
  registry-ca.pem: {{ toJson . }}
  {{- end }}
{{- end }}
