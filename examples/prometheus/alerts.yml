# Every server reports the same gauges of the queue, so take their max. Counters are each server's own, so sum them.
groups:
  - name: leasehold
    rules:
      - alert: LeaseholdDatabaseUnreachable
        expr: leasehold_store_up == 0
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} gets no answer from MongoDB."

      - alert: LeaseholdNoRunnerForJobs
        expr: max by (executor) (leasehold_oldest_unmatched_age_seconds) > 300
        labels:
          severity: page
        annotations:
          summary: "No live runner can take some jobs of {{ $labels.executor }}. `leasehold stats` says what is missing."

      - alert: LeaseholdBacklog
        expr: >
          max by (executor) (leasehold_oldest_ready_age_seconds) > 900
          unless max by (executor) (leasehold_paused) > 0
        for: 5m
        labels:
          severity: warn
        annotations:
          summary: "The oldest ready job of {{ $labels.executor }} has waited {{ $value | humanizeDuration }}."

      - alert: LeaseholdLeasesExpiring
        expr: sum by (executor) (increase(leasehold_attempts_total{outcome="lease_expired"}[15m])) > 5
        labels:
          severity: warn
        annotations:
          summary: "Runners of {{ $labels.executor }} are dying, or cannot reach the servers."

      - alert: LeaseholdJobsFailing
        expr: >
          sum by (executor) (rate(leasehold_jobs_finished_total{state=~"failed|expired"}[15m]))
          / sum by (executor) (rate(leasehold_jobs_finished_total[15m])) > 0.2
        for: 15m
        labels:
          severity: warn
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs of {{ $labels.executor }} fail or expire."
