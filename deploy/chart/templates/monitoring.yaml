{{- $labels := .Values.monitoring.labels | default dict }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "app.kubernetes.io/name" "wopf") $labels | toJson }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: wopf}
  endpoints:
    - {port: http}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "app.kubernetes.io/name" "wopf") $labels | toJson }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: wopf-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "app.kubernetes.io/name" "wopf") $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  wopf.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
