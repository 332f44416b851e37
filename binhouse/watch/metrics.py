"""A `Report` in Prometheus's terms. docs/operations.md lists the same names."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from binhouse.watch.monitor import Monitor
from binhouse.watch.report import Report, TableState

_COMMIT_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_REASON_CHARACTERS = 300

_FIGURES = {
    "binlog_retention_seconds": "How long MySQL keeps its binlog.",
    "binlog_time_left_seconds": "The least time until MySQL may purge the binlog that comes next.",
    "clock_skew_seconds": "How far this machine's clock is ahead of capture's.",
    "store_bytes": "The size of all stored tables.",
    "disk_free_bytes": "Free space on the store's fullest disk.",
    "disk_size_bytes": "The size of the store's fullest disk.",
    "verify_passes_total": "Background verifications of all tables.",
    "verify_failures_total": "Background verifications that an error cut short.",
}
_OF_TABLES = {
    "lag_seconds": ("table_lag_seconds", "The age of what readers see of a table."),
    "copied_rows": ("copy_rows", "Rows that the copy under way has read."),
    "estimated_rows": ("copy_estimated_rows", "MySQL's estimate of the rows to copy."),
    "stored_rows": ("table_stored_rows", "Stored rows, with versions not yet merged away."),
    "parts": ("table_parts", "Active parts."),
    "disk_bytes": ("table_bytes", "Size on disk."),
    "inexact_values": ("inexact_values_total", "Values that their column's type could not hold."),
}


def registry_of(monitor: Monitor) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    monitor.on_commit = Histogram(
        "binhouse_commit_duration_seconds",
        "From reading rows to their being durable in the target.",
        buckets=_COMMIT_SECONDS,
        registry=registry,
    ).observe
    registry.register(_Reports(monitor))
    return registry


class _Reports(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        report = self._monitor.report()
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, text, labels, value in *_of_pipeline(report), *_of_tables(report):
            if name not in families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = kind(f"binhouse_{name}", text, labels=list(labels))
            families[name].add_metric(list(labels.values()), value)
        yield from families.values()


Sample = tuple[str, str, dict[str, str], float]


def _of_pipeline(report: Report) -> Iterator[Sample]:
    yield "info", "The part of the route that this process runs.", {"role": report.role}, 1
    yield "ready", "1 if /readyz succeeds.", {}, not report.not_ready
    yield "lag_seconds", "How far the target is behind MySQL.", {}, report.lag_seconds or 0
    for stage, seconds in report.stages.items():
        yield "stage_lag_seconds", "The lag, by where changes wait.", {"stage": stage}, seconds
    for side, count in report.retries.items():
        yield "retries_total", "Restarts from the last commit.", {"side": side}, count
    for name, value in report.figures.items():
        yield name, _FIGURES[name], {}, value


def _of_tables(report: Report) -> Iterator[Sample]:
    for table in report.tables:
        of = {"database": table.database, "table": table.table}
        for state in TableState:
            text = "1 for the state that a table is in."
            yield "table_state", text, of | {"state": state}, state is table.state
        if table.reason:
            why = {"state": table.state, "reason": table.reason[:_REASON_CHARACTERS]}
            yield "table_behind_info", "Why a table is not live.", of | why, 1
        for operation, count in table.rows.items():
            yield "rows_total", "Rows made durable.", of | {"operation": operation}, count
        for attribute, (name, text) in _OF_TABLES.items():
            if (value := getattr(table, attribute)) is not None:
                yield name, text, of, value
        if check := table.verified:
            differs, at = check["verdict"] == "different", check["finished_at"]
            yield "verify_differs", "1 if the last check found a difference.", of, differs
            yield "verify_differing_rows", "Rows that it found.", of, check["differing_rows"]
            if differs or check["verdict"] == "equal":
                yield "verify_timestamp_seconds", "When the last check ended.", of, at
