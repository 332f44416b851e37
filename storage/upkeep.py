"""A thread that gives space back: as it becomes worth it, and at once for a purge."""

import logging
import queue
import threading
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress

from changes.catalog import State, Table
from changes.errors import Fatal, Unavailable
from changes.schema import Name
from storage import books, erasure, family, history
from storage.compaction import Compactor
from storage.engine import Engine
from storage.slots import Slots

LOOK_SECONDS = 30

_SMALL_BYTES = 1 << 18
_WORTH_COUNTING = 0.1
"""Of a table's rows, the share that must have been written before its dead rows are counted."""
_WORTH_REWRITING = 0.2
"""The share of a partition's rows that must be dead."""

Purged = Future[dict[str, str]]

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(
        self, engine: Engine, slots: Slots, last: Callable[[], books.Entry | None]
    ) -> None:
        self._engine, self._last = engine, last
        self._stopping = threading.Event()
        self._compactor = Compactor(engine, slots, self._stopping)
        self._purges: queue.SimpleQueue[tuple[Purged, books.Entry, Collection[Name]] | None]
        self._purges = queue.SimpleQueue()
        self.written: Counter[str] = Counter()
        """The rows that each table has taken in this run."""
        self._counted_at: dict[str, int] = {}
        self._sizes: dict[str, int] = {}
        self._large: set[str] | None = None
        self._thread = threading.Thread(target=self._work, name="upkeep", daemon=True)
        self._thread.start()

    def purge(self, last: books.Entry, names: Collection[Name]) -> Purged:
        """It fails with `Unavailable` if it should be asked for again."""
        purged: Purged = Future()
        self._purges.put((purged, last, names))
        return purged

    def close(self) -> None:
        """A server may finish the merge at hand by itself. The embedded engine is told to stop."""
        self._stopping.set()
        self._purges.put(None)
        self._thread.join(0.2)
        while self._thread.is_alive() and self._engine.site.embedded:
            if table := self._compactor.merging:
                with suppress(Fatal, Unavailable):
                    self._engine.run(f"SYSTEM STOP MERGES {table}")
                    self._thread.join()
                    self._engine.run(f"SYSTEM START MERGES {table}")
            self._thread.join(0.1)

    def _work(self) -> None:
        while True:
            try:
                asked = self._purges.get(timeout=LOOK_SECONDS)
            except queue.Empty:
                self._look()
                continue
            if asked is None:
                return
            purged, last, names = asked
            try:
                purged.set_result(erasure.purge(self._engine, self._compactor, last, names))
            except Exception as error:
                ended = self._stopping.is_set()
                purged.set_exception(Unavailable("The run has ended.") if ended else error)

    def _look(self) -> None:
        last = self._last()
        if last and self._large is None:
            with suppress(Fatal, Unavailable):
                self._large = self._compactor.tables_over(_SMALL_BYTES)
        for table in last.holdings.tables.values() if last else ():
            if last and self._may_have_waste(table) and self._purges.empty():
                try:
                    self._tend(table, last.commit.version)
                except Exception as error:  # Space is no reason to stop following MySQL.
                    now = self._last()
                    if now and table.stored in now.holdings.tables and not self._stopping.is_set():
                        log.warning("old rows of %s stay for now: %s", table.name, error)

    def _may_have_waste(self, table: Table) -> bool:
        """Thousands of small, idle tables are not worth counting after each start."""
        return table.state is not State.COPYING and bool(
            self.written[table.stored]
            or table.settings.history_days
            or table.stored in (self._large or ())
        )

    def _tend(self, table: Table, watermark: int) -> None:
        compactor = self._compactor
        for stored in family.names(table):
            if stored == history.name_of(table):
                if version := history.expired_up_to(self._engine, table):
                    compactor.shorten_history(table, min(version, watermark))
                continue
            written = self.written[table.stored]
            news = written - self._counted_at.get(stored, 0)
            if stored in self._sizes and news <= _WORTH_COUNTING * self._sizes[stored]:
                continue
            is_settled = compactor.folded_up_to(stored, watermark) == watermark
            sizes, live = compactor.sizes(stored), compactor.live_rows(stored)
            wasteful = [p for p, size in sizes.items() if size - live[p] > _WORTH_REWRITING * size]
            compactor.compact(stored, wasteful, watermark)
            # Rows that were not yet folded count as still to come.
            self._counted_at[stored] = written if is_settled else written - news // 2
            self._sizes[stored] = live.total()
