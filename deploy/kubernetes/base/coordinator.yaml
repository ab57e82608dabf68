apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector:
    app.kubernetes.io/name: millrace
    app.kubernetes.io/component: coordinator
  ports:
    - {name: grpc, port: 7470, targetPort: grpc}
    - {name: metrics, port: 7471, targetPort: metrics}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  # Its database has one writer.
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: millrace
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels: *labels
    spec:
      # Running jobs make a checkpoint first.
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
        - name: coordinator
          image: millrace:0.2.0
          command: [millrace-coordinator]
          args:
            - --listen=0.0.0.0:7470
            - --metrics-listen=0.0.0.0:7471
            - --stop-seconds=50
            - --state=/var/lib/millrace
            - --data-root=/data
            - --log-format=json
            - --tls-cert=/secrets/millrace/tls.crt
            - --tls-key=/secrets/key/tls.key
          env:
            - {name: MILLRACE_TOKEN_FILE, value: /secrets/millrace/token}
            - {name: MILLRACE_TLS_CA, value: /secrets/millrace/tls.crt}
          ports:
            - {name: grpc, containerPort: 7470}
            - {name: metrics, containerPort: 7471}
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
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/millrace}
            - {name: data, mountPath: /data, readOnly: true}
            - {name: token, mountPath: /secrets/millrace, readOnly: true}
            - {name: key, mountPath: /secrets/key, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: millrace-data, readOnly: true}
        - name: token
          secret: {secretName: millrace-token, defaultMode: 0440}
        - name: key
          secret: {secretName: millrace-key, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    # The job database, the models and the checkpoints. It needs a block device, and not NFS.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
