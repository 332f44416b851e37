"""Writes the rows of the coming commit where no reader sees them yet."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from changes.arrow import concatenated
from changes.catalog import State
from changes.messages import Copied, Rows
from storage import stored_table
from storage.engine import Engine, Rejected
from storage.holdings import Holdings
from storage.resolve.replay import Unresolved
from storage.resolve.resolver import Resolver
from storage.resolve.spool import Spool
from storage.slots import Slots

_MOST_RESOLVED_CELLS = 2 << 20
"""Rows that need working out are Python objects for a moment."""

log = logging.getLogger(__name__)


class Staging:
    def __init__(self, engine: Engine, slots: Slots, spool: Spool, holdings: Holdings) -> None:
        self._engine, self._slots, self._spool = engine, slots, spool
        self._pool = ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1)), "insert")
        self.use(holdings)

    def close(self) -> None:
        self._pool.shutdown()

    def use(self, holdings: Holdings) -> None:
        self.holdings = holdings
        stored = [t for t in holdings.followed.values() if t.state is not State.WATCHED]
        self._deferred = {t.stored: t.snapshot for t in stored if t.snapshot}
        current = {t.stored for t in stored if not t.snapshot}
        self._resolver = Resolver(self._engine, holdings.followed, current)

    def hold(self, reasons: dict[str, str]) -> None:
        """Leave these tables at the last commit."""
        before = self.holdings
        self.use(before.following(before.catalog, reasons))
        for stored in self.holdings.held.keys() - before.held.keys():
            log.error(
                "%s is held: %s", before.catalog.tables[stored].name, self.holdings.held[stored]
            )
            self._slots.discard(stored)

    def write(self, messages: Sequence[Rows | Copied]) -> None:
        if not self._slots.unfoldable.keys().isdisjoint(self.holdings.followed):
            self.hold(dict(self._slots.unfoldable))
        copied = _by_table((m.stored, m.rows) for m in messages if isinstance(m, Copied))
        self._insert(copied, staged=False)
        for group in self._groups([m for m in messages if isinstance(m, Rows)]):
            self._write_changes(_by_table(item for m in group for item in m.tables.items()))

    def catch_up(self, snapshot: int) -> None:
        """Apply the changes that waited for a snapshot's copy, now that it is complete."""
        for rows, triggers in self._spool.read(snapshot):
            while True:
                members = {s for s, number in self._deferred.items() if number == snapshot}
                resolver = Resolver(self._engine, self.holdings.followed, members)
                try:
                    self._insert(resolver.resolve(rows, triggers).rows, staged=True)
                    break
                except Unresolved as fault:
                    self.hold({fault.stored: str(fault)})

    def _groups(self, messages: list[Rows]) -> Iterator[list[Rows]]:
        group: list[Rows] = []
        cells, plain = 0, True
        for message in messages:
            size = sum(len(rows) * rows.num_columns for rows in message.tables.values())
            has_work = self._resolver.has_work(message.tables)
            if group and (has_work or not plain) and cells + size > _MOST_RESOLVED_CELLS:
                yield group
                group, cells, plain = [], 0, True
            group.append(message)
            cells, plain = cells + size, plain and not has_work
        if group:
            yield group

    def _write_changes(self, changes: dict[str, pa.Table]) -> None:
        while True:
            try:
                resolved = self._resolver.resolve(changes, [])
                break
            except Unresolved as fault:
                self.hold({fault.stored: str(fault)})
        for snapshot in set(self._deferred.values()):
            rows = {s: changes[s] for s in changes if self._deferred.get(s) == snapshot}
            triggers = [t for t in resolved.deferred if self._deferred.get(t.child) == snapshot]
            if rows or triggers:
                self._spool.add(snapshot, rows, triggers)
        self._insert(resolved.rows, staged=True)

    def _insert(self, tables: dict[str, pa.Table], staged: bool) -> None:
        followed = self.holdings.followed
        inserts = {
            stored: self._pool.submit(
                stored_table.insert,
                self._engine,
                followed[stored],
                rows,
                self._slots.open(stored) if staged else 0,
            )
            for stored, rows in tables.items()
            if stored in followed and len(rows)
        }
        errors = {stored: insert.exception() for stored, insert in inserts.items()}
        for error in errors.values():
            if error and not isinstance(error, Rejected):
                raise error
        if rejected := {
            s: f"ClickHouse rejects its rows: {e!s:.500}" for s, e in errors.items() if e
        }:
            self.hold(rejected)


def _by_table(parts: Iterable[tuple[str, pa.Table]]) -> dict[str, pa.Table]:
    grouped: dict[str, list[pa.Table]] = {}
    for stored, rows in parts:
        grouped.setdefault(stored, []).append(rows)
    return {stored: concatenated(tables) for stored, tables in grouped.items()}
