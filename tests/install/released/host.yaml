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
      # Three grace periods for the guests, and the handover of the Lease.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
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
          args: [serve, "--listen=:9673", --log-format=json, --host-memory=384Mi, --plugin-memory=256Mi]
          env:
            - {name: WOPF_CACHE_DIR, value: /cache}
          ports:
            - {name: http, containerPort: 9673}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 15
          # docs/cluster.md adds these up.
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
