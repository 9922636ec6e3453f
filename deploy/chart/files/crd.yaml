---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: wasmoperators.wopf.dev
spec:
  group: wopf.dev
  names:
    kind: WasmOperator
    plural: wasmoperators
    shortNames:
    - wop
    singular: wasmoperator
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .status.version
      name: Version
      priority: 0
      type: string
    - jsonPath: .status.objects
      name: Objects
      priority: 0
      type: integer
    - jsonPath: .status.failing
      name: Failing
      priority: 0
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An operator that the wopf host of this namespace runs as a WebAssembly plugin.
        properties:
          metadata:
            properties:
              name:
                maxLength: 40
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            properties:
              allowedHosts:
                description: >-
                  Where the plugin may make HTTP requests or open TCP connections. Nowhere by
                  default.
                items:
                  properties:
                    ca:
                      description: PEM certificates to trust in place of the system's.
                      type: string
                    host:
                      description: A name, a glob of names, or an IP address.
                      type: string
                    port:
                      description: For http, the scheme's own by default.
                      maximum: 65535
                      minimum: 0
                      type: integer
                    protocol:
                      description: http, which is the default and covers HTTPS, or tcp.
                      enum:
                      - http
                      - tcp
                      - null
                      type: string
                    rate:
                      description: Requests or connections a second.
                      type: number
                  required:
                  - host
                  type: object
                maxItems: 64
                type: array
              config:
                description: The plugin's config.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              configFrom:
                description: Strings from Secrets of this namespace, set in the config.
                items:
                  properties:
                    path:
                      description: Where in the config, such as webhook.token.
                      type: string
                    secretKeyRef:
                      properties:
                        key:
                          type: string
                        name:
                          type: string
                      required:
                      - name
                      - key
                      type: object
                  required:
                  - path
                  - secretKeyRef
                  type: object
                maxItems: 64
                type: array
              limits:
                description: Replaces the host's defaults for this plugin.
                properties:
                  cpuTime:
                    description: CPU time for one call, such as 10s.
                    type: string
                  daemons:
                    description: Live daemons.
                    minimum: 1
                    type: integer
                  instanceMemory:
                    description: For one instance, such as 64Mi.
                    type: string
                  memory:
                    description: For all its live instances.
                    type: string
                  wallTime:
                    description: Wall time for one call.
                    type: string
                type: object
              module:
                description: >-
                  oci://REGISTRY/REPOSITORY with a tag or a digest, or file:///PATH under the
                  host's --module-dir.
                type: string
              namespaces:
                description: The namespaces to watch. All by default.
                items:
                  type: string
                maxItems: 256
                type: array
              pullSecret:
                description: A Secret of type kubernetes.io/dockerconfigjson in this namespace.
                type: string
              recordFailures:
                description: >-
                  Keeps this many of its latest failed calls on each replica, for `wopf
                  recordings` and `wopf replay`.
                maximum: 100
                minimum: 0
                type: integer
              serviceAccountName:
                description: The ServiceAccount of this namespace whose rights the plugin has.
                type: string
              shards:
                description: >-
                  Divides its objects into so many shards, which the replicas share. Without it,
                  it runs on the leader.
                maximum: 256
                minimum: 1
                type: integer
              suspend:
                description: Stops the plugin. Its finalizers and state stay.
                type: boolean
              takeOverKopf:
                description: >-
                  Carries on from what a Kopf operator has stored on the objects. {} stands for
                  Kopf's default settings.
                properties:
                  prefix:
                    description: The prefix of its annotations; kopf.zalando.org by default.
                    type: string
                type: object
              tokenAudiences:
                description: >-
                  The audiences for which the plugin may get tokens of its ServiceAccount. None
                  by default.
                items:
                  type: string
                maxItems: 16
                type: array
            required:
            - module
            - serviceAccountName
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              digest:
                description: "Of the running module: its OCI manifest, or its file."
                type: string
              failing:
                description: Those on which the last run or write failed.
                type: integer
              instances:
                description: Live instances.
                type: integer
              lastGood:
                description: >-
                  The last version that became ready. A host that starts runs it if the present
                  spec cannot run.
                properties:
                  digest:
                    type: string
                  generation:
                    type: integer
                  spec:
                    description: The spec of that generation, as JSON.
                    type: string
                required:
                - generation
                - digest
                - spec
                type: object
              objects:
                description: The objects that it has a record of. The counts are up to half a minute old.
                type: integer
              replicas:
                description: With spec.shards, the replicas that hold some. The counts above are their sums.
                items:
                  properties:
                    name:
                      description: The name of its Pod, and a random suffix.
                      type: string
                    objects:
                      type: integer
                    shards:
                      type: integer
                  required:
                  - name
                  - shards
                  - objects
                  type: object
                type: array
              runningGeneration:
                description: The generation of the spec that is running.
                type: integer
              timers:
                type: integer
              version:
                description: The version that the plugin gives itself.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
