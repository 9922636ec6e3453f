apiVersion: examples.wopf.dev/v1
kind: Certificate
metadata:
  name: web
spec:
  secretName: web-tls
  dnsNames: [web.example.com, "*.web.example.com"]
  # Short, so that you can watch it being renewed.
  duration: 90s
