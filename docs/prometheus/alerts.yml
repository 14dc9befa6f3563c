# Alerts on a fleet of services that use tower-hystrix. The critical ones name the instance, since
# each has a breaker of its own. The warnings sum over a job's instances before they divide, so a busy
# instance weighs more than a quiet one.
groups:
  - name: hystrix
    rules:
      # Calls each second, by outcome. Those that are refused on purpose are left out: sheddable
      # ones in an overload, and all while the circuit is forced open. So are failures that only pass
      # on a nested command's refusal, since that command raises the alert.
      - record: instance_command_outcome:hystrix_calls:rate5m
        expr: |
          clamp_min(
            rate(hystrix_calls_total{outcome="failure"}[5m])
              - ignoring (outcome) group_left rate(hystrix_calls_passed_on_total[5m]),
            0
          )
          or rate(hystrix_calls_total{outcome=~"success|failure|timeout"}[5m])
          or label_replace(
            sum without (priority) (rate(hystrix_calls_rejected_total{priority!="sheddable"}[5m])),
            "outcome", "rejected", "", ""
          )
          or (
            rate(hystrix_calls_total{outcome="short_circuited"}[5m])
              unless ignoring (outcome) max_over_time(hystrix_circuit_forced[6m]) == 1
          )

      # Half-open counts too, or each probe would restart the minute.
      - alert: HystrixCircuitOpen
        expr: |
          sum by (job, instance, command) (
            hystrix_circuit_state{state!="closed"}
              unless on (job, instance, command) hystrix_circuit_forced == 1
          ) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The circuit of {{ $labels.command }} is open on {{ $labels.instance }}"

      # This counts calls, so it also fires for a circuit that flaps, or stays closed in a partial failure.
      - alert: HystrixCallsLost
        expr: |
          sum by (job, instance, command) (instance_command_outcome:hystrix_calls:rate5m{outcome!="success"})
            /
          sum by (job, instance, command) (instance_command_outcome:hystrix_calls:rate5m)
            > 0.25
          and
          sum by (job, instance, command) (instance_command_outcome:hystrix_calls:rate5m{outcome!="success"})
            * 300 >= 10
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} on {{ $labels.instance }} fail or are refused"

      # With no timeout a call that hangs never ends, so no other alert counts it. The second test
      # finds calls that pile up even if the usual ones are too slow for the gauge to tell them apart.
      - alert: HystrixCallsHanging
        expr: |
          sum by (job, instance, command) (hystrix_calls_running)
          and (
            sum by (job, instance, command) (hystrix_calls_hanging) > 0
            or
            sum by (job, instance, command) (delta(hystrix_calls_running[5m]))
              > clamp_min(sum by (job, instance, command) (increase(hystrix_calls_total[5m])) / 4, 10)
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Calls to {{ $labels.command }} on {{ $labels.instance }} hang, and {{ $value }} are running"

      - alert: HystrixFallbackFailing
        expr: |
          sum by (job, instance, command) (rate(hystrix_events_total{event=~"fallback_(failure|rejection)"}[5m]))
            /
          sum by (job, instance, command) (rate(hystrix_calls_total[5m]))
            > 0.01
          and
          sum by (job, instance, command) (increase(hystrix_events_total{event=~"fallback_(failure|rejection)"}[5m]))
            >= 10
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} on {{ $labels.instance }} get no answer from their fallback"

      - alert: HystrixErrorRateHigh
        expr: |
          sum by (job, command) (instance_command_outcome:hystrix_calls:rate5m{outcome=~"failure|timeout|short_circuited"})
            /
          sum by (job, command) (instance_command_outcome:hystrix_calls:rate5m{outcome!="rejected"})
            > 0.1
          and
          sum by (job, command) (instance_command_outcome:hystrix_calls:rate5m{outcome=~"failure|timeout|short_circuited"})
            * 300 >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} fail, time out or meet an open circuit"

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

      - alert: HystrixThrottled
        expr: |
          sum by (job, command) (rate(hystrix_calls_throttled_total[5m]))
            /
          sum by (job, command) (rate(hystrix_calls_total[5m]))
            > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} are throttled"

      # Such refusals are meant, but the rate may have been outgrown.
      - alert: HystrixRateLimitRejecting
        expr: |
          sum by (job, command) (rate(hystrix_calls_rate_limited_total{limit="stated"}[5m]))
            /
          sum by (job, command) (rate(hystrix_calls_total[5m]))
            > 0.1
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "The rate limit of {{ $labels.command }} refuses {{ $value | humanizePercentage }} of calls"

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

      # It stands beside the alerts that the experiment sets off, and Alertmanager can mute them by it.
      - alert: HystrixExperimentRunning
        expr: sum by (job, instance, command) (hystrix_experiment_seconds_left) > 0
        labels:
          severity: info
        annotations:
          summary: "An experiment injects faults into {{ $labels.command }} on {{ $labels.instance }} for {{ $value | humanizeDuration }} more"
