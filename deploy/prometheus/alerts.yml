# Each alert has an entry of its name in docs/runbook.md, and a test in alerts_test.yml.
groups:
  - name: binhouse
    rules:
      - alert: BinhouseDown
        expr: up{job="binhouse"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#binhousedown

      - alert: BinhouseLagging
        expr: binhouse_lag_seconds > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind MySQL."
          runbook: docs/runbook.md#binhouselagging

      - alert: BinhouseRetrying
        expr: increase(binhouse_retries_total[5m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing at its {{ $labels.side }}."
          runbook: docs/runbook.md#binhouseretrying

      - alert: BinhouseTableHeld
        expr: binhouse_table_state{state="held"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.database }}.{{ $labels.table }} is held at its last right state."
          runbook: docs/runbook.md#binhousetableheld

      - alert: BinhouseTableStale
        expr: >-
          binhouse_table_lag_seconds > 3600
          and on (instance, database, table) binhouse_table_state{state="recopying"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }}.{{ $labels.table }} has been waiting for its new copy for over an hour."
          runbook: docs/runbook.md#binhousetablestale

      - alert: BinhouseCopyStalled
        expr: >-
          sum by (job, instance) (changes(binhouse_copy_rows[15m])) == 0
          and on (instance) binhouse_copy_rows
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No copy on {{ $labels.instance }} has moved for 15 minutes."
          runbook: docs/runbook.md#binhousecopystalled

      - alert: BinhouseBinlogRunningOut
        expr: binhouse_binlog_time_left_seconds < binhouse_binlog_retention_seconds / 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "MySQL may purge the binlog that {{ $labels.instance }} needs in {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#binhousebinlogrunningout

      - alert: BinhouseDiskFilling
        expr: binhouse_disk_free_bytes / binhouse_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of the store of {{ $labels.instance }} has {{ $value | humanizePercentage }} free."
          runbook: docs/runbook.md#binhousediskfilling

      - alert: BinhouseManyParts
        expr: binhouse_table_parts > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }}.{{ $labels.table }} has {{ $value }} parts."
          runbook: docs/runbook.md#binhousemanyparts

      - alert: BinhouseMirrorDiffers
        expr: binhouse_verify_differs == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.database }}.{{ $labels.table }} differs from MySQL."
          runbook: docs/runbook.md#binhousemirrordiffers

      - alert: BinhouseVerifyFailing
        expr: increase(binhouse_verify_failures_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot verify its tables."
          runbook: docs/runbook.md#binhouseverifyfailing

      - alert: BinhouseClockSkew
        expr: abs(binhouse_clock_skew_seconds) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clocks of {{ $labels.instance }} and of capture are {{ $value | humanizeDuration }} apart."
          runbook: docs/runbook.md#binhouseclockskew

      - alert: BinhouseInexactValues
        expr: increase(binhouse_inexact_values_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.database }}.{{ $labels.table }} got values that its view cannot show exactly."
          runbook: docs/runbook.md#binhouseinexactvalues
