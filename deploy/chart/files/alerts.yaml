# A Prometheus rule file. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: wopf
    rules:
      - alert: WopfNoActiveHost
        expr: max by (namespace) (wopf_active) == 0 or absent(wopf_active)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of wopf runs the plugins; see the pods' /readyz and logs."
      - alert: WopfOperatorNotReady
        expr: min by (namespace, operator) (wopf_operator_ready{reason!="Suspended"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The WasmOperator {{ $labels.operator }} is not Ready; its status says why."
      - alert: WopfShardUnheld
        expr: min by (namespace, plugin) (wopf_shards_unheld) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica handles some objects of {{ $labels.plugin }}; see its status and the pods' logs."
      - alert: WopfPluginNotReady
        expr: wopf_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} is not running its handlers."
      - alert: WopfWatchStale
        expr: wopf_watch_age_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} hears nothing of {{ $labels.kind }}; the host's log says why."
      - alert: WopfObjectsFailing
        expr: wopf_failing_objects > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} fails on some objects; `wopf top` lists them."
      - alert: WopfDeletionStuck
        expr: wopf_stuck_deletions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} holds objects whose cleanup does not finish; `wopf top` lists them."
      - alert: WopfDaemonGrowing
        expr: wopf_growing_daemons > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A daemon of {{ $labels.plugin }} keeps growing, and is restarted at its limit."
      - alert: WopfQueueSlow
        expr: histogram_quantile(0.9, rate(wopf_queue_wait_seconds_bucket[10m])) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Objects of {{ $labels.plugin }} wait over a minute for their turn."
      - alert: WopfDaemonsWaiting
        expr: wopf_queued_daemons > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Daemons of {{ $labels.plugin }} wait for an instance; park them, or raise the limits."
      - alert: WopfShortOfResources
        expr: wopf_account_waiting{resource=~"memory|connections|sockets|watches"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} waits for {{ $labels.resource }}; `wopf top` shows who holds them."
      - alert: WopfApiErrors
        expr: rate(wopf_api_errors_total[10m]) / rate(wopf_api_requests_total[10m]) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the {{ $labels.verb }} requests of {{ $labels.plugin }} fail."
      - alert: WopfWritesSlowed
        expr: rate(wopf_writes_slowed_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} rewrites an object without end; see the WritesSlowed Event."
      - alert: WopfWebhookFailing
        expr: rate(wopf_webhook_reviews_total{result="failed"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.handler }} of {{ $labels.plugin }} fails; the host's log says why."
