# kubectl --namespace millrace scale deployment node --replicas 4
apiVersion: apps/v1
kind: Deployment
metadata:
  name: node
spec:
  # A new pod needs the old one's GPUs, and a coordinator takes only nodes of its own release.
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: millrace
      app.kubernetes.io/component: node
  template:
    metadata:
      labels: *labels
    spec:
      # Running jobs make a checkpoint first, and hand it to the coordinator.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        # The samplers and trainers are its children, since containers cannot share a GPU.
        - name: node
          image: millrace:0.2.0
          command: [millrace-node]
          args:
            - --coordinator=coordinator:7470
            - --metrics-listen=$(POD_IP):7472
            - --worker-metrics-ports=7500-7563
            - --collective-interface=eth0
            - --state=/var/lib/millrace
            - --data-root=/data
            - --log-format=json
          env:
            - {name: MILLRACE_TOKEN_FILE, value: /secrets/millrace/token}
            - {name: MILLRACE_TLS_CA, value: /secrets/millrace/tls.crt}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: 7472}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # Jobs are planned within these limits. docs/operations.md says how to size them.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {cpu: "4", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/millrace}
            - {name: data, mountPath: /data, readOnly: true}
            - {name: token, mountPath: /secrets/millrace, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          emptyDir: {}
        - name: data
          persistentVolumeClaim: {claimName: millrace-data, readOnly: true}
        - name: token
          secret: {secretName: millrace-token, defaultMode: 0440}
        # For NCCL. Millrace's own shared memory is not in /dev/shm.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
        - name: tmp
          emptyDir: {}
