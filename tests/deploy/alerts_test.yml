rule_files: [../../deploy/monitoring/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: only a running job stalls, and only until its next batch
    interval: 1m
    input_series:
      - {series: 'millrace_coordinator_job_batches_total{job_id="stuck"}', values: 0+9x5 45x14 46+9x9}
      - {series: 'millrace_coordinator_job_state{job_id="stuck", state="running"}', values: 1x30}
      - {series: 'millrace_coordinator_job_batches_total{job_id="busy"}', values: 0+1x30}
      - {series: 'millrace_coordinator_job_state{job_id="busy", state="running"}', values: 1x30}
      - {series: 'millrace_coordinator_job_batches_total{job_id="loading"}', values: 0x30}
      - {series: 'millrace_coordinator_job_state{job_id="loading", state="running"}', values: 0x30}
      - {series: 'millrace_coordinator_job_state{job_id="loading", state="loading"}', values: 1x30}
    alert_rule_test:
      - {alertname: MillraceJobStalled, eval_time: 12m}
      - alertname: MillraceJobStalled
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job_id: stuck, severity: warning}
            exp_annotations:
              summary: Job stuck is running, and has finished no batch for minutes.
      - {alertname: MillraceJobStalled, eval_time: 23m}

  - name: memory counts against the limit unless it holds unused datasets, or was planned
    interval: 1m
    input_series:
      - {series: 'millrace_node_memory_used_bytes{node="full"}', values: 89x10 95x10}
      - {series: 'millrace_node_unused_dataset_bytes{node="full"}', values: 0x21}
      - {series: 'millrace_node_memory_limit_bytes{node="full"}', values: 100x21}
      - {series: 'millrace_node_memory_used_bytes{node="idle"}', values: 95x21}
      - {series: 'millrace_node_unused_dataset_bytes{node="idle"}', values: 40x21}
      - {series: 'millrace_node_memory_limit_bytes{node="idle"}', values: 100x21}
      - {series: 'millrace_node_memory_planned_bytes{node="full"}', values: 80x21}
      - {series: 'millrace_node_memory_planned_bytes{node="idle"}', values: 0x21}
      - {series: 'millrace_node_memory_used_bytes{node="cache"}', values: 95x21}
      - {series: 'millrace_node_unused_dataset_bytes{node="cache"}', values: 0x21}
      - {series: 'millrace_node_memory_limit_bytes{node="cache"}', values: 100x21}
      - {series: 'millrace_node_memory_planned_bytes{node="cache"}', values: 96x21}
    alert_rule_test:
      - {alertname: MillraceMemoryNearLimit, eval_time: 14m}
      - alertname: MillraceMemoryNearLimit
        eval_time: 17m
        exp_alerts:
          - exp_labels: {node: full, severity: warning}
            exp_annotations:
              summary: Node full uses 95% of its memory.

  - name: three restarts close together are a loop, and three far apart are not
    interval: 1m
    input_series:
      - {series: 'millrace_coordinator_job_restarts_total{job_id="loop"}', values: 0x30 1 2 3x30}
      - {series: 'millrace_coordinator_job_restarts_total{job_id="old"}', values: 0x5 1x11 2x11 3x33}
    alert_rule_test:
      - {alertname: MillraceRestartLoop, eval_time: 32m}
      - alertname: MillraceRestartLoop
        eval_time: 34m
        exp_alerts:
          - exp_labels: {job_id: loop, severity: warning}
            exp_annotations:
              summary: Job loop has restarted 3 times in 15 minutes.
      - {alertname: MillraceRestartLoop, eval_time: 50m}

  - name: restarts from before the first scrape count
    interval: 1m
    input_series:
      - {series: 'millrace_coordinator_job_restarts_total{job_id="quick"}', values: _x20 10x2}
    alert_rule_test:
      - alertname: MillraceRestartLoop
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job_id: quick, severity: warning}
            exp_annotations:
              summary: Job quick has restarted 10 times in 15 minutes.

  - name: queued jobs need a node
    interval: 1m
    input_series:
      - {series: 'millrace_coordinator_jobs{state="queued"}', values: 2x20}
      - {series: 'millrace_coordinator_node_up{node="a"}', values: 1x8 stale}
    alert_rule_test:
      - {alertname: MillraceNoNodes, eval_time: 8m}
      - alertname: MillraceNoNodes
        eval_time: 15m
        exp_alerts:
          - exp_labels: {state: queued, severity: critical}
            exp_annotations:
              summary: Jobs are queued, and no node has joined.

  - name: a node is lost unless it comes back or was stopped
    interval: 1m
    input_series:
      - {series: 'millrace_coordinator_node_up{node="lost"}', values: 1x5 0x10}
      - {series: 'millrace_coordinator_node_up{node="back"}', values: 1x7 0 1x8}
      - {series: 'millrace_coordinator_node_up{node="stopped"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: MillraceNodeLost, eval_time: 7m}
      - alertname: MillraceNodeLost
        eval_time: 8m
        exp_alerts:
          - exp_labels: {node: lost, severity: warning}
            exp_annotations:
              summary: Node lost went away without being stopped, and has not come back.

  - name: the coordinator is missed
    interval: 1m
    input_series:
      - {series: 'millrace_coordinator_jobs{state="queued"}', values: 0x5 stale}
    alert_rule_test:
      - {alertname: MillraceCoordinatorDown, eval_time: 7m}
      - alertname: MillraceCoordinatorDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Millrace's coordinator cannot be scraped.

  - name: a scorer is overloaded, and wrong requests do not count
    interval: 1m
    input_series:
      - {series: 'millrace_scorer_requests_total{outcome="ok"}', values: 0+450x30}
      - {series: 'millrace_scorer_requests_total{outcome="invalid"}', values: 0+450x30}
      - {series: 'millrace_scorer_requests_total{outcome="busy"}', values: 0x10 100+100x20}
    alert_rule_test:
      - {alertname: MillraceScorerFailing, eval_time: 10m}
      - alertname: MillraceScorerFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 10% of the requests to score are refused as busy, or fail.

  - name: a refused model stands until a good one loads
    interval: 1m
    input_series:
      - {series: 'millrace_scorer_last_reload_failed{instance="a"}', values: 0x3 1x3 0x3}
    alert_rule_test:
      - {alertname: MillraceScorerReloadFailed, eval_time: 10m}
      - alertname: MillraceScorerReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The scorer a refused a new model, and serves the old one.

  - name: a column drifts for long
    interval: 1m
    input_series:
      - {series: 'millrace_scorer_column_drift{column="country"}', values: 2x40}
      - {series: 'millrace_scorer_column_drift{column="amount"}', values: 2x10 0.1x30}
    alert_rule_test:
      - alertname: MillraceScorerDrift
        eval_time: 35m
        exp_alerts:
          - exp_labels: {column: country, severity: warning}
            exp_annotations:
              summary: In requests, the column country no longer looks as it did in training.
