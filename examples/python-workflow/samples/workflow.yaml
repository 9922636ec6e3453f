apiVersion: examples.wopf.dev/v1
kind: Workflow
metadata:
  name: naps
spec:
  steps:
    - {name: short, sleep: 250ms}
    - {name: longer, sleep: 1s}
