# Put your own server in the url, and allow it:
#   wopf dev plugins/postgres --allow-host postgres=tcp://127.0.0.1:5432
apiVersion: v1
kind: Secret
metadata:
  name: main
stringData:
  url: postgresql://postgres:change-me@127.0.0.1:5432/postgres
---
apiVersion: examples.wopf.dev/v1
kind: Database
metadata:
  name: shop
spec:
  server: main
  name: shop
  secretName: shop-database
