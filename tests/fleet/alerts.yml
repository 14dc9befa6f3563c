# For `promtool test rules`.
rule_files:
  - ../../docs/prometheus/alerts.yml

tests:
  - name: a circuit that keeps probing is open, and a forced one is another matter
    interval: 1m
    input_series:
      - { series: 'hystrix_circuit_state{job="j",instance="a",command="c",state="open"}', values: "1 0 1 0 0x70" }
      - { series: 'hystrix_circuit_state{job="j",instance="a",command="c",state="half_open"}', values: "0 1 0 0 0x70" }
      - { series: 'hystrix_circuit_forced{job="j",instance="a",command="c"}', values: "0x70" }
      - { series: 'hystrix_circuit_state{job="j",instance="b",command="c",state="open"}', values: "1x70" }
      - { series: 'hystrix_circuit_forced{job="j",instance="b",command="c"}', values: "1x70" }
    alert_rule_test:
      - alertname: HystrixCircuitOpen
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: critical }
            exp_annotations: { summary: The circuit of c is open on 1 instance(s) }
      - { alertname: HystrixCircuitOpen, eval_time: 4m, exp_alerts: [] }
      - alertname: HystrixCircuitLeftForcedOpen
        eval_time: 61m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: info }
            exp_annotations: { summary: The circuit of c has been forced open for an hour }

  - name: a quiet instance that fails does not outweigh a busy one that works
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="failure"}', values: "0+10x20" }
      - { series: 'hystrix_calls_total{job="j",instance="b",command="c",outcome="success"}', values: "0+990x20" }
    alert_rule_test:
      - { alertname: HystrixErrorRateHigh, eval_time: 20m, exp_alerts: [] }

  - name: errors, rejections and failed fallbacks
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="success"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="b",command="c",outcome="timeout"}', values: "0+20x20" }
      - { series: 'hystrix_calls_total{job="j",instance="b",command="c",outcome="semaphore_rejected"}', values: "0+20x20" }
      - { series: 'hystrix_events_total{job="j",instance="b",command="c",event="fallback_failure"}', values: "0+5x20" }
    alert_rule_test:
      - alertname: HystrixErrorRateHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: warning }
            exp_annotations: { summary: 25% of calls to c fail or time out }
      - alertname: HystrixBulkheadRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: warning }
            exp_annotations: { summary: The bulkhead of c rejects 20% of calls }
      - alertname: HystrixFallbackFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: critical }
            exp_annotations: { summary: 5% of calls to c get no answer from their fallback }
