apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wopf-system
resources: [namespace.yaml, crd.yaml, rbac.yaml, host.yaml]
images:
  # Set newName to where you pushed the image.
  - {name: wopf, newTag: 0.1.0}
