# A coordinator and nodes on CPUs. See docs/deploying.md.
#   kubectl apply -k deploy/kubernetes/cpu
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: millrace
resources: [../base]
images:
  - {name: millrace, newName: millrace, newTag: 0.2.0}
