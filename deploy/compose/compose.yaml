# A coordinator, a node, Prometheus and Grafana, on this host's loopback. See docs/deploying.md.
#   MILLRACE_DATA=/path/to/datasets docker compose up --detach --wait
name: millrace

x-millrace: &millrace
  image: millrace:0.2.0
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *millrace
  restart: unless-stopped
  # Running jobs make a checkpoint first.
  stop_grace_period: 90s
  environment:
    MILLRACE_TOKEN_FILE: /secrets/millrace/token
    # The containers' network never leaves this host.
    MILLRACE_PLAINTEXT: "1"

x-data: &data ${MILLRACE_DATA:-./data}:/data:ro

services:
  # Builds the image, and makes a random token and password on the first start.
  secrets:
    <<: *millrace
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      args:
        MILLRACE_REVISION: ${MILLRACE_REVISION:-}
    network_mode: none
    command:
      - sh
      - -ec
      - |
        for file in /secrets/millrace/token /secrets/grafana/password; do
          [ -s $$file ] || od -An -N24 -tx1 -v /dev/urandom | tr -d ' \n' > $$file
        done
    volumes:
      - token:/secrets/millrace
      - grafana-password:/secrets/grafana

  coordinator:
    <<: *service
    depends_on:
      secrets: {condition: service_completed_successfully}
    command:
      - millrace-coordinator
      - --listen=0.0.0.0:7470
      - --metrics-listen=0.0.0.0:7471
      - --stop-seconds=50
      - --state=/var/lib/millrace
      - --data-root=/data
    ports: ["127.0.0.1:7470:7470"]
    volumes:
      - *data
      - token:/secrets/millrace:ro
      - state:/var/lib/millrace
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7471/readyz"]
      interval: 5s
      start_period: 2m

  node:
    <<: *service
    depends_on:
      coordinator: {condition: service_healthy}
    command:
      - millrace-node
      - --coordinator=coordinator:7470
      - --metrics-listen=0.0.0.0:7472
      - --worker-metrics-ports=7500-7563
      - --collective-interface=eth0
      - --state=/var/lib/millrace
      - --data-root=/data
    # For NCCL. Millrace's own shared memory is not in /dev/shm.
    shm_size: 2gb
    volumes:
      - *data
      - token:/secrets/millrace:ro
      - /var/lib/millrace
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7472/readyz"]
      interval: 5s
      start_period: 2m

  # Serves the run in $MILLRACE_DATA/$MILLRACE_RUN, on $MILLRACE_DATA/$MILLRACE_DATASET.
  #   docker compose --profile scoring up --detach --wait
  scorer:
    <<: *service
    profiles: [scoring]
    depends_on:
      secrets: {condition: service_completed_successfully}
    command:
      - millrace
      - serve-model
      - /data/${MILLRACE_RUN:-run}
      - --dataset=/data/${MILLRACE_DATASET:-graph}
      - --listen=0.0.0.0:7480
      - --http=0.0.0.0:7481
      - --metrics-listen=0.0.0.0:7482
      - --data-root=/data
    networks:
      default:
        aliases: [scorer-replicas]
    ports: ["127.0.0.1:7480:7480", "127.0.0.1:7481:7481"]
    volumes:
      - *data
      - token:/secrets/millrace:ro
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7482/readyz"]
      interval: 5s
      start_period: 10m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
    # It has no password, and before Docker 28 the local network reaches a port published on loopback.
    expose: ["9090"]
    volumes:
      - ../monitoring/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    depends_on:
      secrets: {condition: service_completed_successfully}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cluster.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - ../monitoring/dashboards:/etc/grafana/dashboards:ro
      - grafana-password:/secrets/grafana:ro
      - grafana:/var/lib/grafana

volumes:
  token:
  state:
  prometheus:
  grafana:
  grafana-password:
