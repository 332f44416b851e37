"""Writes the rows of the coming commit where no reader sees them yet."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from changes.arrow import concatenated
from changes.catalog import State
from changes.errors import TableFault
from changes.messages import Copied, Rows
from changes.stamps import without_stamps
from storage import family, layout, stored_table
from storage.engine import Engine, Rejected
from storage.holdings import Holdings
from storage.resolve.replay import Unresolved
from storage.resolve.resolver import Resolved, Resolver
from storage.resolve.spool import Spool
from storage.slots import Slots

_MOST_RESOLVED_CELLS = 2 << 20
"""Rows that need working out are Python objects for a moment."""

log = logging.getLogger(__name__)


class Staging:
    def __init__(
        self, engine: Engine, slots: Slots, spool: Spool, holdings: Holdings, written: Counter[str]
    ) -> None:
        """`written` is where it counts each table's changes."""
        self._written = written
        self.as_of = 0.0
        """That of the last commit."""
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
        self._has_history = any(t.settings.history_days for t in stored)
        self._resolver = Resolver(self._engine, holdings.followed, current)

    def hold(self, reasons: dict[str, str]) -> None:
        """Leave these tables at the last commit."""
        before = self.holdings
        self.use(before.following(before.catalog, reasons, self.as_of))
        for stored in self.holdings.held.keys() - before.held.keys():
            log.error(
                "%s is held: %s", before.catalog.tables[stored].name, self.holdings.held[stored]
            )
            for name in family.names(before.catalog.tables[stored]):
                self._slots.discard(name)

    def write(self, messages: Sequence[Rows | Copied]) -> None:
        if unfoldable := dict(self._slots.unfoldable):
            owners = family.owners(self.holdings.followed.values())
            if reasons := {owners[s].stored: unfoldable[s] for s in unfoldable.keys() & owners}:
                self.hold(reasons)
        copied = _by_table((m.stored, m.rows) for m in messages if isinstance(m, Copied))
        self._insert(Resolved(copied, [], {}), staged=False)
        for group in self._groups([m for m in messages if isinstance(m, Rows)]):
            group, stamps = without_stamps(group) if self._has_history else (group, None)
            self._write_changes(_by_table(item for m in group for item in m.tables.items()), stamps)

    def catch_up(self, snapshot: int) -> None:
        """Apply the changes that waited for a snapshot's copy, now that it is complete."""
        for rows, triggers in self._spool.read(snapshot):
            while True:
                members = {s for s, number in self._deferred.items() if number == snapshot}
                resolver = Resolver(self._engine, self.holdings.followed, members)
                try:
                    self._insert(resolver.resolve(rows, triggers), staged=True)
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

    def _write_changes(self, changes: dict[str, pa.Table], stamps: pa.Table | None) -> None:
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
        self._insert(resolved, staged=True, stamps=stamps)

    def _insert(self, resolved: Resolved, staged: bool, stamps: pa.Table | None = None) -> None:
        engine, followed, inserts = self._engine, self.holdings.followed, []
        for stored, rows in resolved.rows.items():
            if stored not in followed or not len(rows):
                continue
            table, slot = followed[stored], self._slots.open(stored) if staged else 0
            self._written[stored] += len(rows) * staged
            inserts.append(
                (stored, self._pool.submit(stored_table.insert, engine, table, rows, slot))
            )
            if (journal := resolved.journals.get(stored)) is not None:
                slots = {name: self._slots.open(name) for name in family.names(table)}
                noted = self._pool.submit(family.note, engine, table, journal, stamps, slots)
                inserts.append((stored, noted))
        errors = [(stored, error) for stored, insert in inserts if (error := insert.exception())]
        for _, error in errors:
            if not isinstance(error, Rejected | TableFault):
                raise error
        if errors:
            self.hold({stored: layout.reason(followed[stored], "rows", e) for stored, e in errors})


def _by_table(parts: Iterable[tuple[str, pa.Table]]) -> dict[str, pa.Table]:
    grouped: dict[str, list[pa.Table]] = {}
    for stored, rows in parts:
        grouped.setdefault(stored, []).append(rows)
    return {stored: concatenated(tables) for stored, tables in grouped.items()}
