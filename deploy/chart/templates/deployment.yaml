{{- $hasTrust := or .Values.trustKeys .Values.registries.ca }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- with .Values.registries.ca }}
{{- /* The host reads the file only when it starts. */}}
{{- $_ := set $annotations "checksum/registry-ca" (sha256sum .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wopf
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: wopf}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: wopf}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "wopf") (.Values.podLabels | default dict) | toJson }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: wopf
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: wopf}
      containers:
        - name: wopf
          image: {{ include "wopf.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - serve
            - --listen=:9673
            - --log-format=json
            - --webhook-service=wopf-webhooks
            {{- range .Values.trustKeys }}
            - {{ printf "--trust-key=%s=/trust/%s" .prefix (include "wopf.keyFile" .) | quote }}
            {{- end }}
            {{- if .Values.registries.ca }}
            - --registry-ca=/trust/registry-ca.pem
            {{- end }}
            {{- range .Values.registries.insecure }}
            - {{ printf "--insecure-registry=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: WOPF_CACHE_DIR, value: /cache}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            {{- /* Compiled code is run unchecked, so it stays off the shared volume. */}}
            {{- if .Values.cache.existingClaim }}
            - {name: pulls, mountPath: /cache/pulls}
            {{- end }}
            {{- if $hasTrust }}
            - {name: trust, mountPath: /trust, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 2Gi}
        {{- with .Values.cache.existingClaim }}
        - name: pulls
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- if $hasTrust }}
        - name: trust
          configMap: {name: wopf-trust}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
