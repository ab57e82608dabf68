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
