apiVersion: v1
kind: Pod
metadata:
  name: shop
  labels: {examples.wopf.dev/sidecar: "true"}
spec:
  containers:
    - {name: app, image: nginx}
