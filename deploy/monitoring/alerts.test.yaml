rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'wopf_stuck_deletions{plugin="brief"}', values: "1x5 0x25"}
      - {series: 'wopf_stuck_deletions{plugin="stuck"}', values: "1x30"}
      - {series: 'wopf_api_requests_total{plugin="denied", verb="get"}', values: "0+10x30"}
      - {series: 'wopf_api_errors_total{plugin="denied", verb="get"}', values: "0+5x30"}
    alert_rule_test:
      - eval_time: 20m
        alertname: WopfDeletionStuck
        exp_alerts:
          - exp_labels: {plugin: stuck, severity: warning}
            exp_annotations: {summary: "stuck holds objects whose cleanup does not finish; `wopf top` lists them."}
      - eval_time: 20m
        alertname: WopfApiErrors
        exp_alerts:
          - exp_labels: {plugin: denied, verb: get, severity: warning}
            exp_annotations: {summary: Over a fifth of the get requests of denied fail.}
  - interval: 1m
    input_series:
      - {series: 'wopf_shards_unheld{namespace="n", plugin="well", pod="a"}', values: "0x10"}
      - {series: 'wopf_shards_unheld{namespace="n", plugin="short", pod="a"}', values: "12x10"}
    alert_rule_test:
      - eval_time: 5m
        alertname: WopfShardUnheld
        exp_alerts:
          - exp_labels: {namespace: n, plugin: short, severity: critical}
            exp_annotations: {summary: "No replica handles some objects of short; see its status and the pods' logs."}
  # No pod is up, so there is no series at all.
  - interval: 1m
    input_series: []
    alert_rule_test:
      - eval_time: 6m
        alertname: WopfNoActiveHost
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of wopf runs the plugins; see the pods' /readyz and logs."}
  - interval: 1m
    input_series:
      - {series: 'wopf_active{namespace="well", pod="a"}', values: "1x20"}
      - {series: 'wopf_active{namespace="well", pod="b"}', values: "0x20"}
      - {series: 'wopf_active{namespace="idle", pod="a"}', values: "0x20"}
      - {series: 'wopf_operator_ready{namespace="well", operator="broken", reason="InvalidModule"}', values: "0x20"}
      - {series: 'wopf_operator_ready{namespace="well", operator="paused", reason="Suspended"}', values: "0x20"}
    alert_rule_test:
      - eval_time: 15m
        alertname: WopfNoActiveHost
        exp_alerts:
          - exp_labels: {namespace: idle, severity: critical}
            exp_annotations: {summary: "No replica of wopf runs the plugins; see the pods' /readyz and logs."}
      - eval_time: 15m
        alertname: WopfOperatorNotReady
        exp_alerts:
          - exp_labels: {namespace: well, operator: broken, severity: warning}
            exp_annotations: {summary: The WasmOperator broken is not Ready; its status says why.}
