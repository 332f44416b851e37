# Four servers to throw away, on loopback. The cluster `replicas` is the first three, as one shard.
# The cluster `shards` has those, and the fourth as a second shard.
x-server: &server
  image: clickhouse/clickhouse-server:${CLICKHOUSE_VERSION:-latest}
  depends_on: [keeper]
  volumes: ["../../deploy/clickhouse/server.xml:/etc/clickhouse-server/config.d/cluster.xml:ro"]
  healthcheck:
    test: [CMD, clickhouse-client, --password, s3cret, -q, "SELECT * FROM system.zookeeper WHERE path = '/'"]
    interval: 2s
    retries: 60

services:
  keeper:
    image: clickhouse/clickhouse-keeper:${CLICKHOUSE_VERSION:-latest}
    volumes: ["../../deploy/clickhouse/keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro"]
  one:
    <<: *server
    hostname: one
    environment: {CLICKHOUSE_PASSWORD: s3cret, SHARD: "1", REPLICA: one}
    ports: ["127.0.0.1:8121:8123"]
  two:
    <<: *server
    hostname: two
    environment: {CLICKHOUSE_PASSWORD: s3cret, SHARD: "1", REPLICA: two}
    ports: ["127.0.0.1:8122:8123"]
  three:
    <<: *server
    hostname: three
    environment: {CLICKHOUSE_PASSWORD: s3cret, SHARD: "1", REPLICA: three}
    ports: ["127.0.0.1:8123:8123"]
  four:
    <<: *server
    hostname: four
    environment: {CLICKHOUSE_PASSWORD: s3cret, SHARD: "2", REPLICA: four}
    ports: ["127.0.0.1:8124:8123"]
