apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-settings
data:
  COLOR: blue
---
apiVersion: examples.wopf.dev/v1
kind: WebApp
metadata:
  name: shop
spec:
  image: nginx
  replicas: 2
  settings: shop-settings
