"""Gives each commit a partition in each table that it writes, and folds those into partition 0.

A slot is folded only once no running query can have an earlier watermark than its commit.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

from changes.catalog import State, Table
from changes.messages import VERSION
from storage import sql, stored_table
from storage.arrangement import FIRST_OWN_PARTITION, SLOT
from storage.engine import OWN_QUERIES, Engine, Rejected, rows, tuples

LONGEST_GRACE_SECONDS = 60
"""A query that reaches a view for the first time after running this long may have to retry."""

_SLOTS_WORTH_FOLDING = 4
"""A large one counts as two."""
_OLDEST_SLOT_SECONDS = 1.5
_MOST_SLOTS = 64
_CHECK_SECONDS = 0.1
_FOLDS_AT_ONCE = 4

log = logging.getLogger(__name__)


class _Slot(NamedTuple):
    number: int
    committed_at: float
    is_large: bool = False


class _Chore(NamedTuple):
    committed_at: float
    do: Callable[[], None]


class Slots:
    """The applier's thread opens and commits slots. A thread of its own folds them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[str, int] = {}
        self._committed: dict[str, list[_Slot]] = {}
        self.unfoldable: dict[str, str] = {}
        """Tables whose fold ClickHouse rejects, with the reasons. Their slots stay as they are."""
        self._chores: deque[_Chore] = deque()
        self._state = threading.Condition()
        self._folding = threading.Lock()
        self._stopping = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="fold", daemon=True)

    def recover(self, tables: dict[str, Table], watermark: int) -> None:
        """Drop what no commit covers, take up what one does, and begin folding."""
        site = self._engine.site
        staged = rows(
            self._engine,
            "SELECT DISTINCT table FROM system.parts"
            f" WHERE database = {sql.text(site.data)} AND active"
            f" AND toUInt64OrZero(partition_id) BETWEEN 1 AND {FIRST_OWN_PARTITION - 1}",
        )
        for stored in {name.decode() for (name,) in staged}:
            table = tables[stored]
            found = rows(
                self._engine,
                f"SELECT {SLOT} AS slot, max({VERSION})"
                f" FROM {site.table(stored)} WHERE slot != 0 GROUP BY slot",
            )
            # A snapshot's changes are staged, under their old versions, only as it goes live.
            covered = 0 if table.state is State.COPYING and table.snapshot else watermark
            uncommitted = {slot for slot, version in found if version > covered}
            if uncommitted:
                stored_table.drop_slots(self._engine, stored, uncommitted)
            if kept := {slot for slot, _ in found} - uncommitted:
                self._committed[stored] = [_Slot(n, time.monotonic()) for n in kept]
        self._thread.start()

    def close(self) -> None:
        with self._state:
            self._stopping = True
            self._state.notify_all()
        if self._thread.is_alive():
            self._thread.join()

    @property
    def most_unfolded(self) -> int:
        with self._state:
            return max(map(len, self._committed.values()), default=0)

    def open(self, stored: str) -> int:
        """The slot of the coming commit. Waits while folding is far behind."""
        with self._state:
            while len(self._committed.get(stored, ())) >= _MOST_SLOTS:
                if self._error or stored in self.unfoldable:
                    break
                self._state.wait()
            self.check()
            if stored not in self._open:
                taken = {slot.number for slot in self._committed.get(stored, ())}
                self._open[stored] = next(n for n in count(1) if n not in taken)
            return self._open[stored]

    def discard(self, stored: str) -> None:
        if stored in self._open:
            stored_table.drop_slots(self._engine, stored, [self._open.pop(stored)])

    def commit(self, is_large: bool) -> set[str]:
        """Returns the tables that were written."""
        with self._state:
            for stored, number in self._open.items():
                slot = _Slot(number, time.monotonic(), is_large)
                self._committed.setdefault(stored, []).append(slot)
            written, self._open = set(self._open), {}
            self._state.notify_all()
        return written

    def retire(self, stored: str) -> None:
        """Drop a table once no query from before now is running."""
        with self._state:
            self._committed.pop(stored, None)
        site = self._engine.site
        self.later(partial(self._engine.run, site.drop_table(site.table(stored))))

    def later(self, chore: Callable[[], None]) -> None:
        with self._state:
            self._chores.append(_Chore(time.monotonic(), chore))
            self._state.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._folding:
            yield

    def check(self) -> None:
        if self._error:
            raise self._error

    def tidy(self, everything: bool) -> None:
        """Fold what is due, or all that may be folded."""
        now = time.monotonic()
        with self._state:
            due = [
                stored
                for stored, slots in self._committed.items()
                if everything
                or sum(1 + slot.is_large for slot in slots) >= _SLOTS_WORTH_FOLDING
                or slots[0].committed_at < now - _OLDEST_SLOT_SECONDS
            ]
        if not (due or self._chores):
            return
        oldest_query = now - self._longest_query_seconds()
        fold = partial(self._fold, max(oldest_query, now - LONGEST_GRACE_SECONDS))
        with ThreadPoolExecutor(_FOLDS_AT_ONCE, "fold") as pool:
            for first in range(0, len(due), _FOLDS_AT_ONCE):
                if everything or not self._stopping:
                    with self._folding:
                        _finish_all(pool.submit(fold, s) for s in due[first:][:_FOLDS_AT_ONCE])
        while self._chores and self._chores[0].committed_at <= oldest_query:
            with self._folding:
                self._chores.popleft().do()

    def _work(self) -> None:
        try:
            while True:
                with self._state:
                    if not self._stopping:
                        self._state.wait(
                            _CHECK_SECONDS if self._committed or self._chores else None
                        )
                    if self._stopping:
                        return
                self.tidy(everything=False)
        except Exception as error:
            with self._state:
                self._error = error
                self._state.notify_all()

    def _fold(self, committed_before: float, stored: str) -> None:
        with self._state:
            slots = self._committed.get(stored, [])
            numbers = [slot.number for slot in slots if slot.committed_at <= committed_before]
        if not numbers or stored in self.unfoldable:
            return
        # Between the two a row is there twice, which FINAL does not show.
        try:
            stored_table.fold(self._engine, stored, numbers)
        except Rejected as error:
            with self._state:
                self.unfoldable |= {stored: f"ClickHouse rejects its rows: {error!s:.500}"}
                self._state.notify_all()
            return
        stored_table.drop_slots(self._engine, stored, numbers)
        with self._state:
            del slots[: len(numbers)]
            if not slots:
                self._committed.pop(stored, None)
            self._state.notify_all()

    def _longest_query_seconds(self) -> float:
        answers = self._engine.everywhere(
            "SELECT max(elapsed) FROM system.processes"
            f" WHERE Settings['log_comment'] != {sql.text(OWN_QUERIES)}"
        )
        return max(float(seconds) for [(seconds,)] in map(tuples, answers))


def _finish_all(started: Iterable[Future[None]]) -> None:
    """Raises the error of one only when none is still running."""
    for future in wait(list(started)).done:
        future.result()
