# A coordinator and nodes on CPUs. See docs/deploying.md.
#   openssl rand -hex 32 > deploy/kubernetes/base/token
#   kubectl apply -k deploy/kubernetes/base
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: millrace
resources:
  - namespace.yaml
  - data.yaml
  - coordinator.yaml
  - node.yaml
  - network-policy.yaml
secretGenerator:
  - name: millrace-token
    files: [token]
