# What the cpu and gpu overlays share. Name the image in those, since they find it by this name.
# ../make-secrets writes the token and the certificate.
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
    files: [token, tls.crt]
  - name: millrace-key
    files: [tls.key]
