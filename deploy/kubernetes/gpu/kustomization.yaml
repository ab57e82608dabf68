# The base, with a GPU for each node. The cluster needs NVIDIA's device plugin.
#   kubectl apply -k deploy/kubernetes/gpu
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: millrace
resources: [../base]
images:
  - {name: millrace, newName: millrace, newTag: 0.2.0-cuda}
patches:
  - path: node.yaml
