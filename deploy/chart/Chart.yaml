apiVersion: v2
name: wopf
description: A host that runs Kubernetes operators as WebAssembly plugins
type: application
version: 0.1.0
appVersion: 0.1.0
