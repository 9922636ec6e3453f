apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  currency: EUR
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports: [{port: 80}]
