"""Turns a batch of changes into rows that need nothing more, looking up what it must."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from changes.arrow import concatenated
from changes.catalog import State, Table
from changes.links import links_by_parent
from changes.messages import ABSENT, FLAGS, SIGN, VERSION, Flag
from storage.engine import Engine
from storage.resolve.lookups import Lookups
from storage.resolve.replay import Change, Image, Needs, Replay, Tie, Trigger, Written
from storage.resolve.shape import Row, Shape


class Resolved(NamedTuple):
    rows: dict[str, pa.Table]
    deferred: list[Trigger]
    """What the foreign keys of tables that are not being written will have to act on."""
    journals: dict[str, pa.Table]
    """For the live tables that need one: each old and new row, whole and in order."""


class _Shapes(dict[str, Shape]):
    def __init__(self, tables: dict[str, Table]) -> None:
        self._tables = tables

    def __missing__(self, stored: str) -> Shape:
        return self.setdefault(stored, Shape(self._tables[stored]))


class Resolver:
    def __init__(self, engine: Engine, followed: dict[str, Table], written: set[str]) -> None:
        """`written` are the tables whose stored rows are as of just before the changes."""
        self._lookups = Lookups(engine)
        self._followed, self._written = followed, written
        self._shapes = _Shapes(followed)
        self._links = links_by_parent(followed.values())

    def has_work(self, changes: dict[str, pa.Table]) -> bool:
        return any(
            self._is_incomplete(stored, rows) or self._cascading(stored, rows).any()
            for stored, rows in changes.items()
            if stored in self._followed
        )

    def resolve(self, changes: dict[str, pa.Table], triggers: list[Trigger]) -> Resolved:
        """Raises `Unresolved` for a table that it cannot get right."""
        # A table whose own changes are put off has its cascades put off with them.
        changes = {
            stored: rows
            for stored, rows in changes.items()
            if stored in self._written
            or (stored in self._followed and self._is_outside_parent(stored))
        }
        triggers = [trigger for trigger in triggers if trigger.child in self._written]
        if not (triggers or self.has_work(changes)):
            rows = {s: changes[s] for s in changes.keys() & self._written}
            return Resolved(rows, [], {s: rows[s] for s in filter(self._needs_journal, rows)})
        replay = self._replay(changes, triggers)
        if replay.fault:
            raise replay.fault
        stored_tables = (changes.keys() | replay.written.keys()) & self._written
        rows = {
            s: self._whole(s, changes.get(s), replay.written[s].values()) for s in stored_tables
        }
        journals = {
            s: self._whole(s, changes.get(s), replay.journals[s]).sort_by(VERSION)
            for s in filter(self._needs_journal, rows)
        }
        return Resolved(rows, replay.deferred, journals)

    def _needs_journal(self, stored: str) -> bool:
        table = self._followed[stored]
        return table.state is State.LIVE and table.settings.needs_journal

    def _replay(self, changes: dict[str, pa.Table], triggers: list[Trigger]) -> Replay:
        whole = {stored for stored, rows in changes.items() if self._is_incomplete(stored, rows)}
        steps = {
            stored: self._changes(stored, changes[stored], stored in whole) for stored in changes
        }
        stored_rows: dict[str, dict[Row, Row]] = {stored: {} for stored in self._involved(changes)}
        fetched = Needs()
        while True:
            replay = Replay(self._shapes, self._ties, stored_rows, fetched)
            every: list[Change | Trigger] = [*triggers, *chain.from_iterable(steps.values())]
            replay.play(sorted(every, key=lambda step: step.version))
            if not replay.missed:
                return replay
            self._fetch(replay.missed, fetched, stored_rows, steps)
            # Once a cascade reaches a table, each change to it bears on what it finds there.
            for stored in {
                tie.child.table.stored for tie in fetched.children
            } & changes.keys() - whole:
                whole.add(stored)
                steps[stored] = self._changes(stored, changes[stored], True)

    def _fetch(
        self,
        missed: Needs,
        fetched: Needs,
        stored_rows: dict[str, dict[Row, Row]],
        steps: dict[str, list[Change]],
    ) -> None:
        found: list[tuple[Shape, list[Row]]] = []
        for stored, keys in missed.keys.items():
            fetched.keys[stored] |= keys
            found.append((self._shapes[stored], self._lookups.by_key(self._shapes[stored], keys)))
        for stored, contents in missed.contents.items():
            fetched.contents[stored] |= contents
            removed = Counter(change.old.row[:-1] for change in steps[stored] if change.old)
            shape, most = self._shapes[stored], max(removed.values())
            found.append((shape, self._lookups.by_content(shape, contents, most)))
        for tie, values in missed.children.items():
            fetched.children[tie] |= values
            found.append((tie.child, self._lookups.by_reference(tie, values)))
        for shape, rows in found:
            stored_rows[shape.table.stored].update(zip(map(shape.key, rows), rows, strict=True))

    @cached_property
    def _ties(self) -> list[Tie]:
        return [
            Tie(
                link,
                self._shapes[link.child.stored],
                self._shapes[link.parent.stored] if link.parent else None,
            )
            for links in self._links.values()
            for link in links
            if link.child.state is not State.WATCHED
        ]

    def _involved(self, changes: dict[str, pa.Table]) -> set[str]:
        return {*changes, *(tie.child.table.stored for tie in self._ties)} & self._written

    def _is_outside_parent(self, stored: str) -> bool:
        return self._followed[stored].name in self._links

    def _is_incomplete(self, stored: str, rows: pa.Table) -> bool:
        if stored not in self._written:
            return False
        keyless = self._followed[stored].definition.keyless
        return ABSENT in rows.column_names or (keyless and pc.min(rows[SIGN]).as_py() < 0)

    def _cascading(self, stored: str, rows: pa.Table) -> np.ndarray:
        if self._followed[stored].name not in self._links:
            return np.zeros(0, np.bool_)
        flags = rows[FLAGS].to_numpy()
        chosen: np.ndarray = flags & Flag.CASCADES.value > 0
        chosen[1:] |= flags[:-1] == Flag.CASCADES | Flag.PAIRED
        return chosen

    def _changes(self, stored: str, rows: pa.Table, whole: bool) -> list[Change]:
        if not whole:
            rows = rows.take(np.flatnonzero(self._cascading(stored, rows)))
        return list(_paired(stored, self._shapes[stored], rows))

    def _whole(
        self, stored: str, logged: pa.Table | None, written: Collection[Written]
    ) -> pa.Table:
        shape, parts = self._shapes[stored], []
        if logged is not None:
            if shape.table.definition.keyless:
                logged = logged.filter(pc.field(SIGN) > 0)
            if ABSENT in logged.column_names:
                usable = pc.field(ABSENT) == b""
                if not shape.table.settings.needs_old_rows:  # A tombstone needs only its key.
                    usable |= pc.field(SIGN) < 0
                logged = logged.filter(usable).drop_columns(ABSENT)
            parts.append(logged)
        if written:
            rows, signs, versions, flags = zip(*written, strict=True)
            parts.append(
                shape.arrow(rows, shape.names)
                .append_column(SIGN, pa.array(signs, pa.int8()))
                .append_column(VERSION, pa.array(versions, pa.uint64()))
                .append_column(FLAGS, pa.array(flags, pa.uint8()))
            )
        return concatenated(parts)


def _paired(stored: str, shape: Shape, rows: pa.Table) -> Iterator[Change]:
    presences = rows[ABSENT].to_pylist() if ABSENT in rows.column_names else [b""] * len(rows)
    images = map(Image, rows[VERSION].to_pylist(), shape.rows(rows), presences)
    marked = zip(images, rows[SIGN].to_pylist(), rows[FLAGS].to_pylist(), strict=True)
    paired, cascades = Flag.PAIRED.value, Flag.CASCADES.value
    for image, sign, flags in marked:
        if sign > 0:
            yield Change(image.version, stored, None, image, False)
        else:
            new = next(marked)[0] if flags & paired else None
            yield Change((new or image).version, stored, image, new, bool(flags & cascades))
