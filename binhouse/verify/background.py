"""Verifies all tables over and over beside a running sync, at a set pace."""

import logging
import threading
import time
from dataclasses import dataclass, field, replace

from binhouse.query import Reader
from binhouse.verify.lag import Writer
from binhouse.verify.mirror import Mirror
from binhouse.verify.results import Result, Verdict
from binhouse.verify.verifier import Verifier, open_verifier
from binhouse.verify.workers import Effort
from changes.errors import Fatal, Unavailable
from changes.schema import Name
from ingest.shaping.rules import Rules
from storage.site import Site

_LONGEST_PAUSE_AFTER_FAILURE = 60
_FEWEST_RANGE_ROWS = 1000
_CLOSING_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableCheck:
    verdict: Verdict
    rows: int
    differing_rows: int
    """The search of a table ends at `MOST_DIFFERING_ROWS`."""
    finished_at: float
    """In seconds since 1970."""
    seconds: float


@dataclass(frozen=True)
class Checks:
    tables: dict[Name, TableCheck] = field(default_factory=dict)
    """The last check of each. A table that has had none yet, or is gone, is left out."""
    passes: int = 0
    failures: int = 0
    """Passes that an error cut short."""


class BackgroundVerifier:
    """Starts at once. `read` must work from its thread until `close` returns."""

    def __init__(
        self,
        source: str,
        read: Reader,
        site: Site,
        rows_per_second: float,
        pause_seconds: float,
        rules: Rules | None = None,
    ) -> None:
        self.checks = Checks()
        """Replaced and never changed, so any thread may read it."""
        self._source, self._read, self._site, self._pause = source, read, site, pause_seconds
        range_rows = int(min(max(rows_per_second, _FEWEST_RANGE_ROWS), Effort.range_rows))
        self._effort = Effort(1, range_rows, rows_per_second)
        self._rules, self._stopping = rules, threading.Event()
        self._verifier: Verifier | None = None
        self._thread = threading.Thread(target=self._work, name="verify", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        if verifier := self._verifier:
            verifier.interrupt()
        self._thread.join(_CLOSING_SECONDS)

    def _work(self) -> None:
        while not self._stopping.is_set():
            pause = self._pause
            try:
                self._pass()
            except Exception as error:  # Whatever goes wrong here, the mirror must go on.
                if self._stopping.is_set():
                    return
                reason = str(error) if isinstance(error, Fatal | Unavailable) else repr(error)
                log.warning("could not verify: %s", reason)
                self.checks = replace(self.checks, failures=self.checks.failures + 1)
                pause = min(pause, _LONGEST_PAUSE_AFTER_FAILURE)
            self._stopping.wait(pause)

    def _pass(self) -> None:
        mirror, stopping = Mirror(self._read, self._site), self._stopping
        with open_verifier(
            self._source, mirror, Writer.RUNNING, self._effort, stopping, self._rules
        ) as verifier:
            self._verifier, names = verifier, verifier.names()
            last = {name: self.checks.tables[name] for name in names if name in self.checks.tables}
            self.checks = replace(self.checks, tables=last)
            # The longest unchecked first, so that passes that are cut short still reach them all.
            names.sort(key=lambda name: last[name].finished_at if name in last else 0)
            for name in names:
                self._record(verifier.verify(name))
        self.checks = replace(self.checks, passes=self.checks.passes + 1)

    def _record(self, result: Result) -> None:
        """No key or value is logged: more people may read a log than the table."""
        verdict = result.verdict
        if verdict is Verdict.DIFFERENT and result.behind:
            verdict = Verdict.UNCHECKED
        if verdict is Verdict.DIFFERENT:
            log.error("%s differs from MySQL. To see how, run binhouse verify", result.table)
        elif verdict is Verdict.UNCHECKED:
            log.warning("could not verify %s: %s", result.table, result.note or result.behind)
        differing = result.differing_rows if verdict is Verdict.DIFFERENT else 0
        check = TableCheck(verdict, result.rows, differing, time.time(), result.seconds)
        self.checks = replace(self.checks, tables=self.checks.tables | {result.table: check})
