# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: One missed scrape is not enough
    interval: 1m
    input_series:
      - series: up{job="binhouse", instance="a"}
        values: 1x10 0 1x8 0x10
    alert_rule_test:
      - {alertname: BinhouseDown, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: critical}
            exp_annotations:
              summary: a does not answer.
              runbook: docs/runbook.md#binhousedown

  - name: A short burst is not enough
    interval: 1m
    input_series:
      - series: binhouse_lag_seconds{job="binhouse", instance="a"}
        values: 1x9 90 90 1x7 300x10
    alert_rule_test:
      - {alertname: BinhouseLagging, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseLagging
        eval_time: 27m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: critical}
            exp_annotations:
              summary: a is 5m 0s behind MySQL.
              runbook: docs/runbook.md#binhouselagging

  - name: One retry is not enough
    interval: 1m
    input_series:
      - series: binhouse_retries_total{job="binhouse", instance="a", side="source"}
        values: 0x4 1x14 1+30x10
    alert_rule_test:
      - {alertname: BinhouseRetrying, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseRetrying
        eval_time: 29m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning, side: source}
            exp_annotations:
              summary: a keeps failing at its source.
              runbook: docs/runbook.md#binhouseretrying

  - name: A live table is not held
    interval: 1m
    input_series:
      - series: binhouse_table_state{job="binhouse", instance="a", database="shop", table="orders", state="held"}
        values: _x20 1x10
      - series: binhouse_table_state{job="binhouse", instance="a", database="shop", table="orders", state="live"}
        values: 1x19 stale
    alert_rule_test:
      - {alertname: BinhouseTableHeld, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseTableHeld
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: critical, state: held, database: shop, table: orders}
            exp_annotations:
              summary: shop.orders is held at its last right state.
              runbook: docs/runbook.md#binhousetableheld

  - name: A new copy may take a while
    interval: 1m
    input_series:
      - series: binhouse_table_lag_seconds{job="binhouse", instance="a", database="shop", table="orders"}
        values: 0+60x80
      - series: binhouse_table_state{job="binhouse", instance="a", database="shop", table="orders", state="recopying"}
        values: 1x80
    alert_rule_test:
      - {alertname: BinhouseTableStale, eval_time: 55m, exp_alerts: []}
      - alertname: BinhouseTableStale
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning, database: shop, table: orders}
            exp_annotations:
              summary: shop.orders has been waiting for its new copy for over an hour.
              runbook: docs/runbook.md#binhousetablestale

  - name: A table may wait for its turn
    interval: 1m
    input_series:
      - series: binhouse_copy_rows{job="binhouse", instance="a", database="shop", table="orders"}
        values: 0+1000x40 40000x40
      - series: binhouse_copy_rows{job="binhouse", instance="a", database="shop", table="queued"}
        values: 0x81
    alert_rule_test:
      - {alertname: BinhouseCopyStalled, eval_time: 40m, exp_alerts: []}
      - alertname: BinhouseCopyStalled
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning}
            exp_annotations:
              summary: No copy on a has moved for 15 minutes.
              runbook: docs/runbook.md#binhousecopystalled

  - name: Half of the retention may be used
    interval: 1m
    input_series:
      - series: binhouse_binlog_time_left_seconds{job="binhouse", instance="a"}
        values: 3600-60x50
      - series: binhouse_binlog_retention_seconds{job="binhouse", instance="a"}
        values: 3600x50
    alert_rule_test:
      - {alertname: BinhouseBinlogRunningOut, eval_time: 20m, exp_alerts: []}
      - alertname: BinhouseBinlogRunningOut
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: critical}
            exp_annotations:
              summary: MySQL may purge the binlog that a needs in 20m 0s.
              runbook: docs/runbook.md#binhousebinlogrunningout

  - name: A fifth is enough
    interval: 1m
    input_series:
      - series: binhouse_disk_free_bytes{job="binhouse", instance="a"}
        values: 20x15 5x15
      - series: binhouse_disk_size_bytes{job="binhouse", instance="a"}
        values: 100x31
    alert_rule_test:
      - {alertname: BinhouseDiskFilling, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseDiskFilling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning}
            exp_annotations:
              summary: The disk of the store of a has 5% free.
              runbook: docs/runbook.md#binhousediskfilling

  - name: Merges get time to catch up
    interval: 1m
    input_series:
      - series: binhouse_table_parts{job="binhouse", instance="a", database="shop", table="orders"}
        values: 9x5 400x4 9x5 500x20
    alert_rule_test:
      - {alertname: BinhouseManyParts, eval_time: 11m, exp_alerts: []}
      - alertname: BinhouseManyParts
        eval_time: 32m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning, database: shop, table: orders}
            exp_annotations:
              summary: shop.orders has 500 parts.
              runbook: docs/runbook.md#binhousemanyparts

  - name: An equal table is quiet
    interval: 1m
    input_series:
      - series: binhouse_verify_differs{job="binhouse", instance="a", database="shop", table="orders"}
        values: 0x15 1x5
    alert_rule_test:
      - {alertname: BinhouseMirrorDiffers, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseMirrorDiffers
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: critical, database: shop, table: orders}
            exp_annotations:
              summary: shop.orders differs from MySQL.
              runbook: docs/runbook.md#binhousemirrordiffers

  - name: One failure is not enough
    interval: 1m
    input_series:
      - series: binhouse_verify_failures_total{job="binhouse", instance="a"}
        values: 0x4 1x14 1+1x20
    alert_rule_test:
      - {alertname: BinhouseVerifyFailing, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseVerifyFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning}
            exp_annotations:
              summary: a cannot verify its tables.
              runbook: docs/runbook.md#binhouseverifyfailing

  - name: A small skew does no harm
    interval: 1m
    input_series:
      - series: binhouse_clock_skew_seconds{job="binhouse", instance="a"}
        values: 2x15 -120x15
    alert_rule_test:
      - {alertname: BinhouseClockSkew, eval_time: 14m, exp_alerts: []}
      - alertname: BinhouseClockSkew
        eval_time: 29m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: warning}
            exp_annotations:
              summary: The clocks of a and of capture are 2m 0s apart.
              runbook: docs/runbook.md#binhouseclockskew

  - name: Old ones do not count
    interval: 1m
    input_series:
      - series: binhouse_inexact_values_total{job="binhouse", instance="a", database="shop", table="orders"}
        values: 7x15 8x5
    alert_rule_test:
      - {alertname: BinhouseInexactValues, eval_time: 12m, exp_alerts: []}
      - alertname: BinhouseInexactValues
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: binhouse, instance: a, severity: info, database: shop, table: orders}
            exp_annotations:
              summary: shop.orders got values that its view cannot show exactly.
              runbook: docs/runbook.md#binhouseinexactvalues
