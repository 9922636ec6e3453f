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
