"""A `Report` in Prometheus's terms. docs/metrics.md lists the same names."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from binhouse.watch.monitor import Monitor
from binhouse.watch.report import Report, TableReport, TableState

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
    "copied_rows": ("copy_rows", "Rows that the copy under way has read."),
    "estimated_rows": ("copy_estimated_rows", "MySQL's estimate of the rows to copy."),
    "stored_rows": ("table_stored_rows", "Stored rows, with versions not yet merged away."),
    "parts": ("table_parts", "Active parts."),
    "disk_bytes": ("table_bytes", "Size on disk."),
    "inexact_values": ("inexact_values_total", "Values that their column's type could not hold."),
}


class _Family(NamedTuple):
    name: str
    text: str
    labels: Sequence[str]
    samples: list[tuple[Sequence[str], float]]

    def collect(self) -> Iterator[Metric]:
        kind = CounterMetricFamily if self.name.endswith("_total") else GaugeMetricFamily
        family = kind(f"binhouse_{self.name}", self.text, labels=self.labels)
        for labels, value in self.samples:
            family.add_metric(labels, value)
        yield family


class Metrics:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._registry = monitor, CollectorRegistry()
        self._written: dict[str, tuple[_Family, bytes]] = {}
        """Writing is most of the cost of many tables, so what has not changed is used again."""
        ProcessCollector(registry=self._registry)
        monitor.on_commit = Histogram(
            "binhouse_commit_duration_seconds",
            "From reading rows to their being durable in the target.",
            buckets=_COMMIT_SECONDS,
            registry=self._registry,
        ).observe

    def text(self) -> bytes:
        report = self._monitor.report()
        families = *_of_pipeline(report), *_of_tables(report.tables)
        return b"".join([generate_latest(self._registry), *map(self._text_of, families)])

    def _text_of(self, family: _Family) -> bytes:
        before, text = self._written.get(family.name, (None, b""))
        if family != before:
            text = generate_latest(family) if family.samples else b""
            self._written[family.name] = family, text
        return text


def _of_pipeline(report: Report) -> Iterator[_Family]:
    def one(name: str, text: str, value: float) -> _Family:
        return _Family(name, text, (), [((), value)])

    def by(label: str, name: str, text: str, values: Mapping[str, float]) -> _Family:
        return _Family(name, text, [label], [([key], value) for key, value in values.items()])

    yield by("role", "info", "The part of the route that this process runs.", {report.role: 1})
    yield one("ready", "1 if /readyz succeeds.", not report.not_ready)
    yield one("lag_seconds", "How far the target is behind MySQL.", report.lag_seconds or 0)
    yield by("stage", "stage_lag_seconds", "The lag, by where changes wait.", report.stages)
    yield by("side", "retries_total", "Restarts from the last commit.", report.retries)
    for name, value in report.figures.items():
        yield one(name, _FIGURES[name], value)


def _of_tables(tables: list[TableReport]) -> Iterator[_Family]:
    named = [((table.database, table.table), table) for table in tables]
    behind = [(of, t) for of, t in named if t.state is not TableState.LIVE]
    checked = [(of, t.verified) for of, t in named if t.verified]
    states = list(TableState)

    def family(name: str, text: str, samples: list[Any], *more_labels: str) -> _Family:
        known = [sample for sample in samples if sample[1] is not None]
        return _Family(name, text, ("database", "table", *more_labels), known)

    yield family(
        "table_state",
        "1 for the state that a table is in.",
        [((*of, state), state is t.state) for of, t in named for state in states],
        "state",
    )
    yield family(
        "table_behind_info",
        "Why a table is not live.",
        [((*of, t.state, t.reason[:_REASON_CHARACTERS]), 1) for of, t in behind],
        "state",
        "reason",
    )
    yield family(
        "table_lag_seconds",
        "The age of what readers see of a table that is not live.",
        [(of, t.lag_seconds) for of, t in behind],
    )
    yield family(
        "rows_total",
        "Rows made durable.",
        [((*of, operation), count) for of, t in named for operation, count in t.rows.items()],
        "operation",
    )
    for attribute, (name, text) in _OF_TABLES.items():
        yield family(name, text, [(of, getattr(t, attribute)) for of, t in named])
    yield family(
        "verify_differs",
        "1 if the last check found a difference.",
        [(of, check["verdict"] == "different") for of, check in checked],
    )
    yield family(
        "verify_differing_rows",
        "Rows that the last check found to differ.",
        [(of, check["differing_rows"]) for of, check in checked],
    )
    yield family(
        "verify_timestamp_seconds",
        "When the last check ended, if it could tell.",
        [(of, c["finished_at"]) for of, c in checked if c["verdict"] in ("equal", "different")],
    )
