apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    examples.wopf.dev/accept-mirrors: "true"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting
  labels:
    examples.wopf.dev/mirror: "true"
  annotations:
    examples.wopf.dev/mirror-to: team-a, team-b
data:
  text: hello
