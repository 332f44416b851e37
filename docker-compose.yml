# A shop under load, mirrored through Kafka, and watched. See docs/operations.md.
#
#   docker compose up                     Grafana is then at http://localhost:3000
#   docker compose --profile cluster up   Also mirrors into two shards of two replicas
#
# It is for trying binhouse out: every password is `demo`, and every port is on loopback.
name: binhouse

x-binhouse: &binhouse
  build: {context: ., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9440/readyz')"]
    interval: 10s
    start_period: 2m

x-clickhouse: &clickhouse
  image: clickhouse/clickhouse-server:25.8.30.16
  ulimits: {nofile: 262144}
  healthcheck:
    test: [CMD, clickhouse-client, --password, demo, -q, SELECT 1]
    interval: 5s
    retries: 60

x-replica: &replica
  <<: *clickhouse
  profiles: [cluster]
  depends_on:
    keeper: {condition: service_healthy}

services:
  mysql:
    image: mysql:8.4.6
    # The shop never stops, so a day of binlog is enough.
    command: [--binlog-expire-logs-seconds=86400]
    environment: {MYSQL_ROOT_PASSWORD: demo}
    ports: ["127.0.0.1:3306:3306"]
    volumes:
      - mysql:/var/lib/mysql
      - ./deploy/mysql-users.sql:/docker-entrypoint-initdb.d/users.sql:ro
    healthcheck:
      # By TCP, which the server that the image starts for its set-up does not answer.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --user=shop, --password=demo]
      interval: 5s
      retries: 60

  shop:
    <<: *binhouse
    entrypoint: [python, -m, binhouse.demo.shopkeeper]
    command: ["mysql://shop@mysql:3306/shop"]
    environment: {BINHOUSE_MYSQL_PASSWORD: demo}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import pymysql; pymysql.connect(host='mysql', port=3306, user='shop', password='demo', database='shop')
      interval: 5s
      retries: 60
    depends_on:
      mysql: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      retries: 30

  capture:
    <<: *binhouse
    command: sync mysql://binhouse@mysql:3306/shop kafka://kafka:9092/shop --listen 0.0.0.0:9440
    environment: {BINHOUSE_MYSQL_PASSWORD: demo}
    ports: ["127.0.0.1:9441:9440"]
    depends_on:
      shop: {condition: service_healthy}
      kafka: {condition: service_healthy}

  apply:
    <<: *binhouse
    command: sync kafka://kafka:9092/shop clickhouse://clickhouse:8123 --listen 0.0.0.0:9440
    environment: {BINHOUSE_CLICKHOUSE_PASSWORD: demo}
    ports: ["127.0.0.1:9440:9440"]
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  clickhouse:
    <<: *clickhouse
    environment: {CLICKHOUSE_PASSWORD: demo}
    ports: ["127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      retries: 30

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: demo
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/binhouse.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      retries: 30
    depends_on:
      prometheus: {condition: service_healthy}

  # The profile `cluster`: a second applier of the same topic.
  apply-cluster:
    <<: *binhouse
    profiles: [cluster]
    command: >-
      sync kafka://kafka:9092/shop clickhouse://one:8123,two:8123,three:8123,four:8123?cluster=pairs
      --listen 0.0.0.0:9440
    environment: {BINHOUSE_CLICKHOUSE_PASSWORD: demo}
    ports: ["127.0.0.1:9442:9440"]
    depends_on:
      kafka: {condition: service_healthy}
      one: {condition: service_healthy}
      two: {condition: service_healthy}
      three: {condition: service_healthy}
      four: {condition: service_healthy}

  keeper:
    image: clickhouse/clickhouse-keeper:25.8.30.16
    profiles: [cluster]
    volumes:
      - keeper:/var/lib/clickhouse
      - ./deploy/clickhouse/keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro
    healthcheck:
      test: [CMD-SHELL, "echo ruok | nc 127.0.0.1 9181 | grep -q imok"]
      interval: 5s
      retries: 30

  one:
    <<: *replica
    hostname: one
    environment: {CLICKHOUSE_PASSWORD: demo, SHARD: "1", REPLICA: one}
    ports: ["127.0.0.1:8124:8123"]
    volumes:
      - one:/var/lib/clickhouse
      - &cluster ./deploy/clickhouse/server.xml:/etc/clickhouse-server/config.d/cluster.xml:ro
  two:
    <<: *replica
    hostname: two
    environment: {CLICKHOUSE_PASSWORD: demo, SHARD: "1", REPLICA: two}
    volumes: ["two:/var/lib/clickhouse", *cluster]
  three:
    <<: *replica
    hostname: three
    environment: {CLICKHOUSE_PASSWORD: demo, SHARD: "2", REPLICA: three}
    volumes: ["three:/var/lib/clickhouse", *cluster]
  four:
    <<: *replica
    hostname: four
    environment: {CLICKHOUSE_PASSWORD: demo, SHARD: "2", REPLICA: four}
    volumes: ["four:/var/lib/clickhouse", *cluster]

volumes:
  mysql:
  kafka:
  clickhouse:
  prometheus:
  grafana:
  keeper:
  one:
  two:
  three:
  four:
