apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels:
    examples.wopf.dev/audit: "true"
data:
  colour: blue
