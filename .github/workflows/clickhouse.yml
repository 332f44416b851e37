# The server tests on real ClickHouse. `make test` runs them on chDB behind an HTTP front.
name: ClickHouse servers

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.layout }} on ${{ matrix.version }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        version: ["25.8", latest]
        layout: [server, replicas, shards]
        include:
          - layout: server
            address: 127.0.0.1:8121
            tests: tests/test_server.py tests/test_server_whole.py
          - layout: replicas
            address: 127.0.0.1:8121,127.0.0.1:8122,127.0.0.1:8123?cluster=replicas
            tests: tests/test_server_whole.py
          # A transaction is not whole across shards, so that is not tested here.
          - layout: shards
            address: 127.0.0.1:8121,127.0.0.1:8122,127.0.0.1:8123,127.0.0.1:8124?cluster=shards
            tests: ""
    env:
      CLICKHOUSE_VERSION: ${{ matrix.version }}
      BINHOUSE_TEST_CLICKHOUSE: clickhouse://default:s3cret@${{ matrix.address }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: docker compose -f .github/clickhouse/compose.yml up --wait
      - run: make test-all ARGS='-n 0 tests/test_server_scenarios.py::TestOneServer ${{ matrix.tests }}'
      - if: failure()
        run: >-
          docker compose -f .github/clickhouse/compose.yml exec -T one
          tail -n 300 /var/log/clickhouse-server/clickhouse-server.err.log
