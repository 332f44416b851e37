"""Hears from the pipeline's two threads, and makes a `Report` for any other."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from binhouse.standing import Standing
from binhouse.watch.counts import INEXACT, OPERATIONS, Counts, RowCounter
from binhouse.watch.lag import LagMeter, Role
from binhouse.watch.report import (
    Failure,
    Report,
    Sizes,
    TableState,
    report_of,
    summary_of,
    without_values,
)
from changes.catalog import Catalog, Table
from changes.messages import Commit, Message, Progress
from changes.schema import Name
from storage.holdings import Holdings

if TYPE_CHECKING:
    from binhouse.verify.background import BackgroundVerifier

READY_LAG_SECONDS = 10.0

_HUNG_SECONDS = 900
"""Longer than any time-out of a connection."""


class Monitor:
    def __init__(self, role: Role = Role.DIRECT, ready_lag: float = READY_LAG_SECONDS) -> None:
        self.role, self._ready_lag = role, ready_lag
        self._lock = threading.Lock()
        self._meter, self._counter = LagMeter(role), RowCounter()
        self._counts: Counts = Counter()
        self._retries = {"source": 0, "target": 0}
        self._failure: Failure | None = None
        self._was_filled = False
        self._stirred = time.monotonic()
        self._reasons: dict[Name, str] = {}
        """Why each table is being copied again. The catalog forgets that as the copy begins."""
        self.standing: Standing | None = None
        self.rows_total = 0
        self.on_commit: Callable[[float], None] = lambda _seconds: None
        """Told how long rows took from being read to being durable."""
        # Other threads replace these, and never change them.
        self.sizes: Sizes = {}
        self.kept: dict[str, Table] = {}
        self.figures: dict[str, Mapping[str, float]] = {}
        self.verifier: BackgroundVerifier | None = None

    @property
    def is_alive(self) -> bool:
        return time.monotonic() < self._stirred + _HUNG_SECONDS

    @property
    def has_seen_the_end(self) -> bool:
        return self._meter.has_seen_the_end

    @property
    def table_count(self) -> int:
        standing = self.standing
        return len(standing.holdings.catalog.tables) if standing else 0

    def stir(self) -> None:
        self._stirred = time.monotonic()

    def opening(self) -> None:
        self.stir()
        with self._lock:
            self._meter.opening()

    def opened(self, progress: Progress | None) -> None:
        self._counter.restart(progress.catalog if progress else Catalog())
        with self._lock:
            self._meter.opened(progress.commit if progress else None)

    def read(self, message: Message | None) -> None:
        with self._lock:
            if isinstance(message, Commit):
                self._meter.read(message)
            elif message is None:
                self._meter.read_all()

    def saw(self, commit: Commit) -> None:
        with self._lock:
            self._meter.saw(commit)

    def applied(self, message: Message) -> None:
        self._counter.add(message)

    def durable(self, commit: Commit, catalog: Catalog, wanted: dict[Name, str]) -> None:
        counts, before = self._counter.take(), self.standing
        held = {catalog.followed[n].stored: wanted[n] for n in wanted if n in catalog.followed}
        with self._lock:
            self.standing = Standing(commit, Holdings(catalog, held))
            self._counts.update(counts)
            self.rows_total += sum(n for (_, kind), n in counts.items() if kind != INEXACT)
            if before is None or before.holdings.catalog is not catalog:
                self._follow(self.standing)
            waited = self._meter.durable(commit)
            if waited is not None and self._failure and self._failure.ongoing:
                self._failure = replace(self._failure, ongoing=False)
        if counts and waited is not None:
            self.on_commit(waited)

    def failed(self, error: Exception, side: str) -> None:
        """`side` is source or target if it will be retried."""
        with self._lock:
            self._failure = Failure(time.time(), side, without_values(str(error)))
            if side in self._retries:
                self._retries[side] += 1
                self._meter.failed(at_source=side == "source")

    def lag(self) -> float:
        with self._lock:
            return self._meter.lag().total

    def age_of(self, commit: Commit) -> float:
        return time.time() - commit.as_of - self._meter.skew

    def summary(self) -> Report:
        """A report with no tables, which costs the same however many there are."""
        return self.report(with_tables=False)

    def report(self, with_tables: bool = True) -> Report:
        with self._lock:
            now, lag, skew = time.time(), self._meter.lag(), self._meter.skew
            standing, counts, reasons = self.standing, Counts(), self._reasons
            if with_tables:
                counts = self._counts.copy()
            failure, retries = self._failure, dict(self._retries)
        if standing is None:
            report = Report(now, True, lag.total)
        elif with_tables:
            standing = Standing(standing.commit, replace(standing.holdings, kept=self.kept))
            report = report_of(standing, now, lag.total, skew, self.sizes)
        else:
            report = summary_of(standing.commit, now, lag.total)
        checks = self.verifier.checks if self.verifier else None
        for table in report.tables:
            name = Name(table.database, table.table)
            table.rows = {operation: counts[name, operation] for operation in OPERATIONS}
            table.inexact_values = counts[name, INEXACT]
            if table.state is TableState.RECOPYING:
                table.reason = reasons.get(name, table.reason)
            if checks and name in checks.tables:
                table.verified = vars(checks.tables[name])
        report.figures = dict(self._figures(lag.total, skew))
        if checks:
            report.figures["verify_passes_total"] = checks.passes
            report.figures["verify_failures_total"] = checks.failures
        report.running, report.role, report.stages = True, self.role, lag.stages
        report.last_error, report.retries = failure, retries
        report.not_ready = self._why_not_ready(standing is not None, lag.total)
        return report

    def _follow(self, standing: Standing) -> None:
        catalog, names = standing.holdings.catalog, set(standing.names())
        self._counts = Counter({key: n for key, n in self._counts.items() if key[0] in names})
        reasons = self._reasons | {n: without_values(w.reason) for n, w in catalog.waiting.items()}
        self._reasons = {n: why for n, why in reasons.items() if standing.why_behind(n)}

    def _figures(self, lag: float, skew: float) -> Iterator[tuple[str, float]]:
        for surveyed in list(self.figures.values()):
            for name, value in surveyed.items():
                if math.isfinite(value):
                    yield name, value
                    if name == "binlog_retention_seconds":
                        # MySQL goes by a file's last write, which is no older than our commit.
                        yield "binlog_time_left_seconds", max(0.0, value - lag)
        if self.role is Role.APPLY:
            yield "clock_skew_seconds", skew

    def _why_not_ready(self, has_committed: bool, lag: float) -> str:
        if not has_committed or not (self._was_filled or self._is_filled()):
            return "the first copy is not complete"
        self._was_filled = True
        if lag > self._ready_lag:
            return f"the lag is {lag:.0f} s, and {self._ready_lag:g} s is allowed"
        return ""

    def _is_filled(self) -> bool:
        standing = self.standing
        if standing is None:
            return False
        shown = standing.holdings.catalog.shown
        if not shown and standing.commit.checkpoint.get("unlisted"):
            return False  # Capture has yet to look which tables there are.
        return all(name in shown or standing.is_held(name) for name in standing.names())
