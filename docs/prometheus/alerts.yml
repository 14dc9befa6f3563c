# Alerts on a fleet of services that use tower-hystrix. Each sums over a job's instances before it
# divides, so a busy instance weighs more than a quiet one.
groups:
  - name: hystrix
    rules:
      # Half-open counts too, or each probe would restart the minute.
      - alert: HystrixCircuitOpen
        expr: |
          sum by (job, command) (
            hystrix_circuit_state{state!="closed"}
              unless on (job, instance, command) hystrix_circuit_forced == 1
          ) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The circuit of {{ $labels.command }} is open on {{ $value }} instance(s)"

      - alert: HystrixCircuitLeftForcedOpen
        expr: |
          count by (job, command) (
            hystrix_circuit_state{state="open"} == 1
              and on (job, instance, command) hystrix_circuit_forced == 1
          )
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "The circuit of {{ $labels.command }} has been forced open for an hour"

      - alert: HystrixErrorRateHigh
        expr: |
          sum by (job, command) (rate(hystrix_calls_total{outcome=~"failure|timeout"}[5m]))
            /
          sum by (job, command) (rate(hystrix_calls_total{outcome=~"success|failure|timeout"}[5m]))
            > 0.1
          and
          sum by (job, command) (increase(hystrix_calls_total{outcome=~"failure|timeout"}[5m])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} fail or time out"

      - alert: HystrixBulkheadRejecting
        expr: |
          sum by (job, command) (rate(hystrix_calls_total{outcome=~".*_rejected"}[5m]))
            /
          sum by (job, command) (rate(hystrix_calls_total[5m]))
            > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The bulkhead of {{ $labels.command }} rejects {{ $value | humanizePercentage }} of calls"

      - alert: HystrixFallbackFailing
        expr: |
          sum by (job, command) (rate(hystrix_events_total{event=~"fallback_(failure|rejection)"}[5m]))
            /
          sum by (job, command) (rate(hystrix_calls_total[5m]))
            > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} get no answer from their fallback"
