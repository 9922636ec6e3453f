image:
  # Where you pushed the image that deploy/Dockerfile builds.
  repository: wopf
  # The chart's appVersion by default. A digest takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: ""
imagePullSecrets: []

# One is active, and the others stand by.
replicas: 2

# The host derives its budgets from the memory limit.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

# cosign's public keys. With any, the host pulls only modules that are signed by a key of their prefix.
#   - prefix: example.com/plugins
#     key: |
#       -----BEGIN PUBLIC KEY-----
trustKeys: []

registries:
  # PEM certificates to trust beside the system's.
  ca: ""
  # Those that are reached by plain HTTP, as HOST[:PORT].
  insecure: []

cache:
  # A PersistentVolumeClaim for the pulled modules, so that a new pod starts while the registry is down. With more than
  # one replica it must be ReadWriteMany. Most volumes also need podSecurityContext.fsGroup.
  existingClaim: ""

crd:
  # Turn it off in all releases of a cluster but one. An uninstall keeps the CRD.
  install: true

podDisruptionBudget:
  enabled: true

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, such as the label that your Prometheus selects by.
  labels: {}

networkPolicy:
  enabled: false
  # The peers that may read /metrics. Any by default. The webhooks' port stays open, since no selector names the API server.
  metricsFrom: []
  # Egress rules. With any, they must allow DNS, the API server, the registries and the plugins' allowed hosts.
  egress: []

# More flags for `wopf serve`, and variables such as HTTPS_PROXY.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
# The image names its user. OpenShift refuses a pod that does, and assigns one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
