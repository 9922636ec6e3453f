apiVersion: examples.wopf.dev/v1
kind: Workflow
metadata:
  name: hello
spec:
  steps:
    - name: warm-up
      sleep: 250ms
    - name: cool-down
      sleep: 1s
---
apiVersion: examples.wopf.dev/v1
kind: Workflow
metadata:
  name: nothing-to-do
spec:
  steps: []
