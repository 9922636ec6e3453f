apiVersion: apps/v1
kind: Deployment
metadata:
  name: wopf
  labels: {app.kubernetes.io/name: wopf}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: wopf}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wopf}
    spec:
      serviceAccountName: wopf
      enableServiceLinks: false
      # Three grace periods for the guests, the handover of the Lease, and the last reviews.
      terminationGracePeriodSeconds: 30
      # The image names its user. OpenShift refuses a pod that does, and assigns one.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: wopf}
      containers:
        - name: wopf
          image: wopf
          args: [serve, "--listen=:9673", --log-format=json, --webhook-service=wopf-webhooks]
          env:
            - {name: WOPF_CACHE_DIR, value: /cache}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: http, containerPort: 9673}
            - {name: webhooks, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 15
          # The host derives its budgets from this limit.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wopf
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: wopf}
---
apiVersion: v1
kind: Service
metadata:
  name: wopf-metrics
  labels: {app.kubernetes.io/name: wopf}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: wopf}
  ports:
    - {name: http, port: 9673, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: wopf-webhooks
spec:
  selector: {app.kubernetes.io/name: wopf}
  ports:
    - {name: webhooks, port: 9443, targetPort: webhooks}
