# These rights end at the host's namespace. Plugins act as their own ServiceAccounts.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [wopf.dev], resources: [wasmoperators], verbs: [list, watch]}
  - {apiGroups: [wopf.dev], resources: [wasmoperators/status], verbs: [patch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, impersonate]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [wopf-webhook-ca], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [wopf], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wopf}
subjects:
  - {kind: ServiceAccount, name: wopf, namespace: {{ .Release.Namespace | quote }}}
