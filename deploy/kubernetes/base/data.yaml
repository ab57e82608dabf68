# The datasets. Name your storage class or volume here: every pod reads it, from any host.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: millrace-data
spec:
  accessModes: [ReadOnlyMany]
  resources:
    requests: {storage: 100Gi}
