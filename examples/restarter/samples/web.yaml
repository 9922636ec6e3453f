apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  COLOR: blue
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    restarter.example.com/enabled: "true"
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx
          envFrom:
            - configMapRef: {name: settings}
