apiVersion: v1
kind: ServiceAccount
metadata: {name: wopf-released, namespace: wopf-system}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "wopf:wopf-system:released"}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, delete, get, list, patch, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [probe.wopf.dev], resources: [things], verbs: [get, list, patch, watch]}
  - {apiGroups: [probe.wopf.dev], resources: [things/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "wopf:wopf-system:released"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "wopf:wopf-system:released"}
subjects:
  - {kind: ServiceAccount, name: wopf-released, namespace: wopf-system}
