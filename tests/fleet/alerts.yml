# For `promtool test rules`.
rule_files:
  - ../../docs/prometheus/alerts.yml

evaluation_interval: 30s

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
          - exp_labels: { job: j, instance: a, command: c, severity: critical }
            exp_annotations: { summary: The circuit of c is open on a }
      - { alertname: HystrixCircuitOpen, eval_time: 4m, exp_alerts: [] }
      - alertname: HystrixCircuitLeftForcedOpen
        eval_time: 61m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: info }
            exp_annotations: { summary: The circuit of c has been forced open for an hour }

  - name: a circuit that flaps is never open for a minute, and its lost calls give it away
    interval: 30s
    input_series:
      - series: 'hystrix_circuit_state{job="j",instance="a",command="c",state="open"}'
        values: "0x20 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 0x20"
      - { series: 'hystrix_circuit_forced{job="j",instance="a",command="c"}', values: "0x60" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="success"}', values: "0+100x20 2044+44x19 2980+100x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="failure"}', values: "0x20 4+4x19 80x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="short_circuited"}', values: "0x20 52+52x19 1040x20" }
      - { series: 'hystrix_calls_total{job="j",instance="b",command="c",outcome="success"}', values: "0+100x60" }
    alert_rule_test:
      - { alertname: HystrixCircuitOpen, eval_time: 19m, exp_alerts: [] }
      - { alertname: HystrixCallsLost, eval_time: 11m, exp_alerts: [] }
      - alertname: HystrixCallsLost
        eval_time: 15m
        exp_alerts: &lost
          - exp_labels: { job: j, instance: a, command: c, severity: critical }
            exp_annotations: { summary: 56% of calls to c on a fail or are refused }
      - { alertname: HystrixCallsLost, eval_time: 20m, exp_alerts: *lost }
      - alertname: HystrixErrorRateHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: warning }
            exp_annotations: { summary: "28% of calls to c fail, time out or meet an open circuit" }
      - { alertname: HystrixCallsLost, eval_time: 24m, exp_alerts: [] }

  - name: a partial failure fires under a closed circuit, and a blip, a trickle or a forced opening does not
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_total{job="j",instance="a",command="partial",outcome="success"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="partial",outcome="failure"}', values: "0+60x20" }
      - { series: 'hystrix_circuit_forced{job="j",instance="a",command="partial"}', values: "1x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="blip",outcome="success"}', values: "0+100x5 550+100x14" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="blip",outcome="short_circuited"}', values: "0x5 50x14" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="trickle",outcome="failure"}', values: "0+1x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="forced",outcome="short_circuited"}', values: "0+100x7 700x12" }
      - { series: 'hystrix_circuit_forced{job="j",instance="a",command="forced"}', values: "1x7 0x12" }
    alert_rule_test:
      - alertname: HystrixCallsLost
        eval_time: 6m
        exp_alerts: &partial
          - exp_labels: { job: j, instance: a, command: partial, severity: critical }
            exp_annotations: { summary: 50% of calls to partial on a fail or are refused }
      - { alertname: HystrixCallsLost, eval_time: 10m, exp_alerts: *partial }

  - name: shedding sheddable calls is a warning, and rejecting others is critical
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="success"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="c",outcome="semaphore_rejected"}', values: "0+60x20" }
      - { series: 'hystrix_calls_rejected_total{job="j",instance="a",command="c",priority="sheddable"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="b",command="c",outcome="success"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="b",command="c",outcome="semaphore_rejected"}', values: "0+60x20" }
      - { series: 'hystrix_calls_rejected_total{job="j",instance="b",command="c",priority="normal"}', values: "0+60x20" }
    alert_rule_test:
      - alertname: HystrixCallsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, instance: b, command: c, severity: critical }
            exp_annotations: { summary: 50% of calls to c on b fail or are refused }
      - alertname: HystrixBulkheadRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: warning }
            exp_annotations: { summary: The bulkhead of c rejects 50% of calls }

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
      - { series: 'hystrix_calls_rejected_total{job="j",instance="b",command="c",priority="normal"}', values: "0+20x20" }
      - { series: 'hystrix_events_total{job="j",instance="b",command="c",event="fallback_failure"}', values: "0+5x20" }
    alert_rule_test:
      - alertname: HystrixErrorRateHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: warning }
            exp_annotations: { summary: "25% of calls to c fail, time out or meet an open circuit" }
      - alertname: HystrixBulkheadRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: c, severity: warning }
            exp_annotations: { summary: The bulkhead of c rejects 20% of calls }
      - alertname: HystrixFallbackFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, instance: b, command: c, severity: critical }
            exp_annotations: { summary: 12.5% of calls to c on b get no answer from their fallback }

  - name: an experiment shows for as long as it runs
    interval: 1m
    input_series:
      - { series: 'hystrix_experiment_seconds_left{job="j",instance="a",command="c"}', values: "0 90 30 0" }
    alert_rule_test:
      - alertname: HystrixExperimentRunning
        eval_time: 1m
        exp_alerts:
          - exp_labels: { job: j, instance: a, command: c, severity: info }
            exp_annotations: { summary: An experiment injects faults into c on a for 1m 30s more }
      - { alertname: HystrixExperimentRunning, eval_time: 3m, exp_alerts: [] }

  - name: calls that hang or pile up fire though none goes wrong, and a rise in traffic does not
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_running{job="j",instance="a",command="full"}', values: "10x20" }
      - { series: 'hystrix_calls_hanging{job="j",instance="a",command="full"}', values: "10x20" }
      - { series: 'hystrix_calls_running{job="j",instance="a",command="half"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="half",outcome="success"}', values: "0+60x20" }
      - { series: 'hystrix_calls_running{job="j",instance="a",command="rising"}', values: "300+30x20" }
      - { series: 'hystrix_calls_hanging{job="j",instance="a",command="rising"}', values: "0x9 5 0x10" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="rising",outcome="success"}', values: "0+600x20" }
    alert_rule_test:
      - alertname: HystrixCallsHanging
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: j, instance: a, command: full, severity: critical }
            exp_annotations: { summary: "Calls to full on a hang, and 10 are running" }
          - exp_labels: { job: j, instance: a, command: half, severity: critical }
            exp_annotations: { summary: "Calls to half on a hang, and 600 are running" }

  - name: a route that passes on refusals leaves the alert to its dependency, and throttling is a warning
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_total{job="j",instance="a",command="route",outcome="failure"}', values: "0+60x20" }
      - { series: 'hystrix_calls_passed_on_total{job="j",instance="a",command="route"}', values: "0+60x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="db",outcome="failure"}', values: "0+60x20" }
      - { series: 'hystrix_calls_passed_on_total{job="j",instance="a",command="db"}', values: "0x20" }
      - { series: 'hystrix_calls_total{job="j",instance="a",command="llm",outcome="bad_request"}', values: "0+60x20" }
      - { series: 'hystrix_calls_throttled_total{job="j",instance="a",command="llm"}', values: "0+60x20" }
    alert_rule_test:
      - alertname: HystrixCallsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, instance: a, command: db, severity: critical }
            exp_annotations: { summary: 100% of calls to db on a fail or are refused }
      - alertname: HystrixThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: llm, severity: warning }
            exp_annotations: { summary: 100% of calls to llm are throttled }

  - name: a stated rate that refuses calls is told apart from a quota
    interval: 1m
    input_series:
      - { series: 'hystrix_calls_total{job="j",instance="a",command="mail",outcome="rate_limited"}', values: "0+60x20" }
      - { series: 'hystrix_calls_rate_limited_total{job="j",instance="a",command="mail",limit="stated"}', values: "0+30x20" }
      - { series: 'hystrix_calls_rate_limited_total{job="j",instance="a",command="mail",limit="found"}', values: "0+30x20" }
    alert_rule_test:
      - alertname: HystrixRateLimitRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, command: mail, severity: info }
            exp_annotations: { summary: The rate limit of mail refuses 50% of calls }
