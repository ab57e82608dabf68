# The cpu overlay, and replicas of `millrace serve-model`. Name ../gpu in its place if you train on
# GPUs, and name your run and dataset in scorer.yaml. See docs/deploying.md.
#   kubectl apply -k deploy/kubernetes/scoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: millrace
resources: [../cpu, scorer.yaml]
images:
  - {name: millrace-scorer, newName: millrace, newTag: 0.2.0}
