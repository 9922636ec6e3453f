apiVersion: v1
kind: ConfigMap
metadata:
  name: short-lived
  annotations:
    k8s-ttl-controller.twin.sh/ttl: 10s
