apiVersion: 1
providers:
  - name: Millrace
    type: file
    folder: Millrace
    options:
      path: /etc/grafana/dashboards
