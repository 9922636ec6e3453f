apiVersion: greeter.example.com/v1
kind: Greeting
metadata:
  name: hello
spec:
  whom: world
