# A Prometheus for Millrace's namespace, and the dashboards as Grafana's sidecar looks for them.
#   kubectl apply -k deploy/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: millrace
resources: [prometheus-server.yaml]
configMapGenerator:
  - name: prometheus
    files: [prometheus/prometheus.yml, prometheus/alerts.yml]
  - name: millrace-dashboards
    files:
      - millrace-cluster.json=dashboards/cluster.json
      - millrace-job.json=dashboards/job.json
      - millrace-scorer.json=dashboards/scorer.json
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
