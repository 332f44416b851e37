"""ClickHouse as a `Target`.

A view shows the rows whose version is at most that of the last commit, the watermark. That alone
would not do, as a merge would replace a committed row with an uncommitted one. But merges never
cross partitions. So:

1. The rows of a commit are staged in a partition of their own, a slot, in each table.
2. One row in `commits` raises the watermark, for all tables at once.
3. Once no running query can have an earlier watermark, the slot is folded into partition 0.
4. At start-up, before any write, the slots above the watermark are dropped.
"""

import logging
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from changes.catalog import Catalog, State
from changes.errors import Fatal, Unavailable
from changes.messages import Commit, Copied, Joined, Message, Progress, Rewind, Rows, message_bytes
from changes.plain import pack_commit
from changes.schema import Name
from storage import books, family, layout
from storage.engine import Engine
from storage.holdings import Holdings
from storage.resolve.spool import Spool
from storage.slots import Slots
from storage.staging import Staging
from storage.upkeep import Purged, Upkeep

_BATCH_BYTES = 96 << 20
_STREAMED_BYTES, _BYTES_FOR_EACH_TABLE = 28 << 20, 4 << 20
"""Smaller batches let reading, staging and folding overlap, but each table adds a fixed cost."""
_SHORTEST_FLUSH_INTERVAL, _LONGEST_FLUSH_INTERVAL = 0.05, 2
_FREE_SLOTS = 6
_IDLE_COMMIT_SECONDS = 10
_MISSED = "this target joined the stream after the table's start"

log = logging.getLogger(__name__)


class Views(Protocol):
    def reload(self) -> None:
        """Find out which views there are."""

    def check(self, holdings: Holdings) -> None:
        """Raise `Fatal` if showing these would harm something that is not ours."""

    def show(self, holdings: Holdings, watermark: int) -> list[str]:
        """Make the views match. Returns statements to run once no older query is running."""

    def feed(self, changed: Collection[str], watermark: int) -> None:
        """Pass committed changes on to users' materialized views. `changed` are stored names."""


class _Buffer:
    def __init__(self) -> None:
        self.messages: list[Rows | Copied] = []
        self._size = 0
        self._streamed: set[str] = set()

    @property
    def is_full(self) -> bool:
        streamed = _STREAMED_BYTES + _BYTES_FOR_EACH_TABLE * len(self._streamed)
        return self._size > (min(streamed, _BATCH_BYTES) if self._streamed else _BATCH_BYTES)

    def add(self, message: Rows | Copied) -> None:
        self.messages.append(message)
        self._size += message_bytes(message)
        if isinstance(message, Rows):
            self._streamed.update(message.tables)

    def take(self) -> list[Rows | Copied]:
        messages, self.messages, self._size, self._streamed = self.messages, [], 0, set()
        return messages


class Store:
    def __init__(self, engine: Engine, views: Views) -> None:
        self._engine, self._views = engine, views
        self._workers = ExitStack()
        self._recovered = False

    @property
    def flush_interval(self) -> float:
        """Each slot slows readers down, so commits are spaced out while a query keeps many."""
        if self._whole.messages and not any(isinstance(m, Rows) for m in self._whole.messages):
            # Nobody waits for copied rows, and big parts merge less.
            return _LONGEST_FLUSH_INTERVAL
        crowding = max(0, self._slots.most_unfolded - _FREE_SLOTS)
        return min(_LONGEST_FLUSH_INTERVAL, _SHORTEST_FLUSH_INTERVAL * (1 + 2 * crowding))

    def recover(self) -> Progress | None:
        self._recovered = False
        self._workers.close()
        self._engine.begin()
        self._last = books.recover(self._engine)
        holdings = self._last.holdings if self._last else Holdings()
        watermark = self._last.commit.version if self._last else 0
        self._slots = self._workers.enter_context(closing(Slots(self._engine)))
        self._views.reload()
        for statement in self._views.show(holdings, watermark):
            self._engine.run(statement)
        layout.remove_strays(self._engine, holdings)
        self._spool = Spool(self._engine)
        self._spool.recover(holdings, watermark)
        self._slots.recover(family.owners(holdings.tables.values()), watermark)
        self._views.feed((), watermark)
        self._upkeep = Upkeep(self._engine, self._slots, lambda: self._last)
        self._workers.callback(self._upkeep.close)
        self._staging = Staging(
            self._engine, self._slots, self._spool, holdings, self._upkeep.written
        )
        self._staging.as_of = self._last.commit.as_of if self._last else 0
        self._workers.callback(self._staging.close)
        self._whole, self._open = _Buffer(), _Buffer()
        """Messages that a commit has followed, and those since."""
        self._commit: Commit | None = None
        self._catalog: Catalog | Joined | None = None
        self._spilled, self._recovered = False, True
        return Progress(self._last.commit, holdings.catalog) if self._last else None

    def apply(self, message: Message) -> None:
        match message:
            case Rows() | Copied():
                self._open.add(message)
                if self._open.is_full:
                    self.flush()
                    self._spilled = True
                    self._staging.write(self._open.take())
            case Catalog() | Joined():
                self.flush()
                self._catalog = message
            case Commit():
                self._take_commit(message)
            case Rewind():
                self.flush()
                self.recover()

    def flush(self) -> None:
        self._engine.check()
        self._slots.check()
        commit, self._commit = self._commit, None
        if commit is None or self._changes_nothing(commit):
            if self._last:
                self._views.feed((), self._last.commit.version)
            return
        before = self._last.holdings if self._last else Holdings()
        is_large = self._whole.is_full or self._spilled
        self._staging.write(self._whole.take())
        if self._catalog:
            self._change_catalog(self._catalog, commit.as_of)
        holdings, self._catalog, self._spilled = self._staging.holdings, None, False
        self._last = books.write(self._engine, self._last, commit, holdings)
        changed, self._staging.as_of = self._slots.commit(is_large), commit.as_of
        if holdings is not before:
            for statement in self._views.show(holdings, commit.version):
                self._slots.later(partial(self._engine.run, statement))
            layout.retire(self._engine, self._slots, before, holdings)
            self._spool.forget_all_but(holdings)
        self._views.feed(changed, commit.version)

    def purge(self, names: Collection[Name]) -> Purged:
        """Begins to remove from disk what the last commit does not show."""
        assert self._last
        return self._upkeep.purge(self._last, names)

    def wanted_copies(self) -> dict[Name, str]:
        return self._last.holdings.wanted_copies() if self._last else {}

    def close(self) -> None:
        """Leaves the store at its quickest to read, if it can."""
        if self._recovered:
            self._upkeep.close()
            self._slots.close()
            with suppress(Unavailable):
                self._slots.tidy(everything=True)
        self._workers.close()

    def _take_commit(self, commit: Commit) -> None:
        if self._last and commit.origin != self._last.commit.origin:
            self._leave_stream()
        for message in self._open.take():
            self._whole.add(message)
        self._commit = commit
        if self._catalog or self._spilled or self._whole.is_full:
            self.flush()

    def _changes_nothing(self, commit: Commit) -> bool:
        """An idle source commits to say that it is alive, which is not worth a write."""
        if self._last is None or self._whole.messages or self._catalog or self._spilled:
            return False
        last = self._last.commit
        if not self._engine.site.embedded and commit.as_of > last.as_of + _IDLE_COMMIT_SECONDS:
            return False  # On a server, the books are all that `status` has to go by.
        return pack_commit(replace(commit, version=last.version, as_of=last.as_of)) == pack_commit(
            last
        )

    def _leave_stream(self) -> None:
        joined = self._catalog
        if not isinstance(joined, Joined):
            raise Fatal(
                "The target belongs to another source. Give each source a target of its own."
            )
        log.warning("the source began a new stream, so all of the old one is removed")
        books.erase(self._engine)
        self.recover()
        self._catalog = joined

    def _change_catalog(self, change: Catalog | Joined, as_of: float) -> None:
        """All that may come before the commit: nothing here alters what a reader sees."""
        catalog = change.catalog if isinstance(change, Joined) else change
        missed = {}
        if isinstance(change, Joined):
            missed = {s: _MISSED for s, t in catalog.tables.items() if t.state is not State.WATCHED}
        else:
            for snapshot in {
                table.snapshot
                for stored, table in self._staging.holdings.followed.items()
                if table.snapshot and stored in catalog.tables and catalog.tables[stored].shown
            }:
                self._staging.catch_up(snapshot)
        before = self._staging.holdings
        holdings = before.following(catalog, missed, self._staging.as_of)
        self._views.check(holdings)
        with self._slots.paused():
            rejected = layout.extend(self._engine, before, holdings, as_of)
        for stored, reason in rejected.items():
            log.error("%s is held: %s", catalog.tables[stored].name, reason)
        if rejected:
            holdings = before.following(catalog, missed | rejected, self._staging.as_of)
        self._staging.use(holdings)
