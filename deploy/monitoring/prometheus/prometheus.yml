global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The coordinator lists itself, its nodes and their workers.
  - job_name: millrace
    http_sd_configs:
      - url: http://coordinator:7471/targets
        refresh_interval: 5s
  # Each replica of `millrace serve-model` is an address of this name. Kubernetes's search list
  # completes it.
  - job_name: millrace-scorer
    dns_sd_configs:
      - {names: [scorer-replicas], type: A, port: 7482, refresh_interval: 15s}
    relabel_configs:
      - {target_label: component, replacement: scorer}
