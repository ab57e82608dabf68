apiVersion: v1
kind: Service
metadata:
  name: scorer
spec:
  selector:
    app.kubernetes.io/name: millrace
    app.kubernetes.io/component: scorer
  ports:
    - {name: grpc, port: 7480, targetPort: grpc}
    - {name: https, port: 7481, targetPort: https}
---
# An address for each replica, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: scorer-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: millrace
    app.kubernetes.io/component: scorer
  ports:
    - {name: metrics, port: 7482, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorer
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: millrace
      app.kubernetes.io/component: scorer
  template:
    metadata:
      labels: *labels
    spec:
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
        - name: scorer
          image: millrace-scorer
          command: [millrace, serve-model]
          args:
            - /data/run
            - --dataset=/data/graph
            - --listen=0.0.0.0:7480
            - --http=0.0.0.0:7481
            - --metrics-listen=0.0.0.0:7482
            - --data-root=/data
            - --log-format=json
            - --tls-cert=/secrets/millrace/tls.crt
            - --tls-key=/secrets/key/tls.key
          env:
            - {name: MILLRACE_TOKEN_FILE, value: /secrets/millrace/token}
          ports:
            - {name: grpc, containerPort: 7480}
            - {name: https, containerPort: 7481}
            - {name: metrics, containerPort: 7482}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # The Service stops sending requests meanwhile.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "2", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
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
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: scorer
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: scorer}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {millrace-client: "true"}
      ports:
        - port: 7480
        - port: 7481
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
        - namespaceSelector:
            matchLabels: {millrace-scraper: "true"}
      ports:
        - port: 7482
