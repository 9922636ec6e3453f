{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: wopf}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 9443, protocol: TCP}]
    - ports: [{port: 9673, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    # For `wopf top` and `wopf explain`, one replica asks the others.
    {{- $replicas := list (dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "wopf"))) }}
    {{- $ports := list (dict "port" 9673 "protocol" "TCP") }}
    - {{ toJson (dict "from" $replicas "ports" $ports) }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{ toJson (append . (dict "to" $replicas "ports" $ports)) }}
  {{- end }}
{{- end }}
