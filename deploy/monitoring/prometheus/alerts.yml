# docs/operations.md says what to do about each.
groups:
  - name: millrace
    rules:
      - alert: MillraceJobStalled
        expr: |
          increase(millrace_coordinator_job_batches_total[5m]) == 0
          and ignoring (state) millrace_coordinator_job_state{state="running"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} is running, and has finished no batch for minutes.

      # Datasets that no job uses are left out, since the node gives those up by itself. A job with
      # a feature cache is planned to come close to the limit.
      - alert: MillraceMemoryNearLimit
        expr: |
          (millrace_node_memory_used_bytes - millrace_node_unused_dataset_bytes)
          / millrace_node_memory_limit_bytes
          > clamp(millrace_node_memory_planned_bytes / millrace_node_memory_limit_bytes, 0.9, 0.98)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} uses {{ $value | humanizePercentage }} of its memory.

      - alert: MillraceRestartLoop
        expr: |
          millrace_coordinator_job_restarts_total
          - (
            last_over_time(millrace_coordinator_job_restarts_total[1h] offset 15m)
            or 0 * millrace_coordinator_job_restarts_total
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} has restarted {{ $value }} times in 15 minutes.

      - alert: MillraceNodeLost
        expr: millrace_coordinator_node_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} went away without being stopped, and has not come back.

      - alert: MillraceNoNodes
        expr: |
          millrace_coordinator_jobs{state="queued"} > 0
          unless on (instance) millrace_coordinator_node_up == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Jobs are queued, and no node has joined.

      # Without it, the alerts above are blind.
      - alert: MillraceCoordinatorDown
        expr: absent(millrace_coordinator_jobs)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Millrace's coordinator cannot be scraped.

      # A wrong request is its sender's fault, and does not count.
      - alert: MillraceScorerFailing
        expr: |
          sum(rate(millrace_scorer_requests_total{outcome=~"busy|failed"}[5m]))
          / sum(rate(millrace_scorer_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the requests to score are refused as busy, or fail.'

      - alert: MillraceScorerReloadFailed
        expr: millrace_scorer_last_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: The scorer {{ $labels.instance }} refused a new model, and serves the old one.

      - alert: MillraceScorerDrift
        expr: avg by (type, column) (millrace_scorer_column_drift) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: In requests, the column {{ $labels.column }} no longer looks as it did in training.
