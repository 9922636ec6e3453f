apiVersion: v1
kind: Service
metadata:
  name: wopf-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: wopf}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: wopf}
  ports:
    - {name: http, port: 9673, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: wopf-webhooks
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: {app.kubernetes.io/name: wopf}
  ports:
    - {name: webhooks, port: 9443, targetPort: webhooks}
