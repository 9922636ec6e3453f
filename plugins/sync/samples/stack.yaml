# Serve the manifests, and allow their host:
#   python3 -m http.server --bind 127.0.0.1 --directory plugins/sync/samples/site 8000
#   wopf dev plugins/sync --allow-host sync=127.0.0.1:8000
apiVersion: examples.wopf.dev/v1
kind: Stack
metadata:
  name: shop
spec:
  url: http://127.0.0.1:8000/shop.yaml
  interval: 10s
  prune: true
  continueResyncOnCommitMatch: true
