# Nothing else reaches these pods. Label a namespace millrace-client=true to let it submit jobs, and
# millrace-scraper=true to let it scrape.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: coordinator}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: node}
        - namespaceSelector:
            matchLabels: {millrace-client: "true"}
      ports:
        - port: 7470
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
        - namespaceSelector:
            matchLabels: {millrace-scraper: "true"}
      ports:
        - port: 7471
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: node
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: node}
  policyTypes: [Ingress]
  ingress:
    # Gradients, on any port. Nothing but this rule guards them.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: node}
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
        - namespaceSelector:
            matchLabels: {millrace-scraper: "true"}
      ports:
        - port: 7472
        - {port: 7500, endPort: 7563}
