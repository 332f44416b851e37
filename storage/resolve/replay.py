"""Plays changes in order against some stored rows, to find the rows that they imply.

Those are: the whole row of a partial image, the particular row that a keyless change means, and
whatever foreign keys do. There is no I/O here. A replay notes which stored rows it would have
needed, and is only right if it has missed none; the resolver fetches them and replays again.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from changes.errors import TableFault
from changes.json_edits import apply_edits
from changes.links import PRINTABLE, UUID, Link, collated, ignores_case
from changes.messages import Flag
from changes.schema import Action
from storage.arrangement import column_names
from storage.resolve.shape import Row, Shape

_PAIRED = Flag.PAIRED.value
_UUID, _PRINTABLE = re.compile(UUID.encode()), re.compile(PRINTABLE.encode())


class Unresolved(Exception):
    def __init__(self, stored: str, reason: str) -> None:
        super().__init__(reason)
        self.stored = stored


class Image(NamedTuple):
    version: int
    row: Row
    presence: bytes


class Change(NamedTuple):
    version: int
    stored: str
    old: Image | None
    new: Image | None
    cascades: bool


class Trigger(NamedTuple):
    """A parent's row went or changed its key: what a child's foreign key now has to act on."""

    version: int
    child: str
    foreign_key: str
    old: Row
    new: Row | None


class Written(NamedTuple):
    row: Row
    sign: int
    version: int
    flags: int


class Tie:
    """A link, in terms of rows."""

    def __init__(self, link: Link, child: Shape, parent: Shape | None) -> None:
        self.link, self.child = link, child
        self.names = column_names(link.columns)
        self.places = child.indices(self.names)
        self.of_child = child.getter(self.names)
        known = parent and link.parent_columns
        self.of_parent = (
            parent.getter(column_names(link.parent_columns)) if parent and known else None
        )
        self.collated = [self.names.index(c.stored) for c in link.columns if collated(c)]
        self._caseless = [self.names.index(c.stored) for c in link.columns if ignores_case(c)]
        self.nulls = tuple(None if n in link.key.columns else b"" for n in self.names)

    def comparable(self, values: Row) -> Row:
        if not self._caseless or None in values:
            return values
        return tuple(v.lower() if i in self._caseless else v for i, v in enumerate(values))


@dataclass
class Needs:
    """Stored rows: by key, by content, and by what they refer to."""

    keys: dict[str, set[Row]] = field(default_factory=lambda: defaultdict(set))
    contents: dict[str, set[Row]] = field(default_factory=lambda: defaultdict(set))
    children: dict[Tie, set[Row]] = field(default_factory=lambda: defaultdict(set))

    def __bool__(self) -> bool:
        return any(any(needs.values()) for needs in (self.keys, self.contents, self.children))


class _Rows:
    """The rows of one table that the replay knows of, as they stand."""

    def __init__(self, shape: Shape, ties: list[Tie], stored: Iterable[Row]) -> None:
        self.shape, self._ties = shape, ties
        self.by_key: dict[Row, Row | None] = {}
        self.by_tie: dict[Tie, dict[Row, set[Row]]] = {tie: defaultdict(set) for tie in ties}
        self.by_content: dict[Row, set[Row]] = defaultdict(set)
        self._twins: dict[Row, set[Row]] = {}
        """By key, the row's entry in `by_content`, as hashing a whole row is slow."""
        self.ambiguous: set[Tie] = set()
        self._keyless = shape.table.definition.keyless
        for row in stored:
            self.put(row)

    def put(self, row: Row) -> None:
        key = self.shape.key(row)
        if self._keyless or self._ties:
            self.remove(key)
        self.by_key[key] = row
        if self._keyless:
            twins = self._twins[key] = self.by_content[row[:-1]]
            twins.add(key)
        for tie in self._ties:
            values = tie.of_child(row)
            self.by_tie[tie][tie.comparable(values)].add(key)
            if tie.collated and not all(
                _PRINTABLE.fullmatch(values[i] or b"") for i in tie.collated
            ):
                self.ambiguous.add(tie)

    def remove(self, key: Row) -> None:
        row, self.by_key[key] = self.by_key.get(key), None
        if row is not None:
            if self._keyless:
                self._twins[key].discard(key)
            for tie in self._ties:
                self.by_tie[tie][tie.comparable(tie.of_child(row))].discard(key)


class Replay:
    def __init__(
        self,
        shapes: dict[str, Shape],
        ties: list[Tie],
        stored: dict[str, dict[Row, Row]],
        fetched: Needs,
    ) -> None:
        """`stored` has an entry for each table that is to be written, and no other."""
        self._shapes, self._fetched = shapes, fetched
        self._ties = {(tie.child.table.stored, tie.link.key.name): tie for tie in ties}
        self._ties_from: dict[str, list[Tie]] = defaultdict(list)
        for tie in ties:
            if tie.link.parent and tie.of_parent:
                self._ties_from[tie.link.parent.stored].append(tie)
        self._rows = {
            name: _Rows(
                shapes[name],
                [t for t in fetched.children if t.child is shapes[name]],
                rows.values(),
            )
            for name, rows in stored.items()
        }
        self._defaults: dict[str, Row] = {}
        self.missed = Needs()
        self.fault: Unresolved | None = None
        self.written: dict[str, dict[tuple[Row, int], Written]] = defaultdict(dict)
        """By table, sorting key and version."""
        self.journals: dict[str, list[Written]] = defaultdict(list)
        """Likewise, and also the rows that another of the same version has replaced."""
        self.deferred: list[Trigger] = []

    def play(self, steps: Iterable[Change | Trigger]) -> None:
        for step in steps:
            if isinstance(step, Trigger):
                self._act(
                    self._ties[step.child, step.foreign_key], step.old, step.new, step.version
                )
            elif step.stored in self._rows:
                self._apply(step, self._rows[step.stored])
            elif step.cascades and step.old:
                new = step.new and self._completed(step.stored, step.new, step.old.row, edits=False)
                self._cascade(step.stored, step.old.row, new, step.version)

    def _apply(self, change: Change, rows: _Rows) -> None:
        old = new = None
        if change.old:
            if (old := self._old_row(change, change.old, rows)) is None:
                return
            rows.remove(rows.shape.key(old))
        if change.new:
            new = change.new.row
            if change.new.presence:
                base = old or self._default_row(change.stored)
                new = self._completed(change.stored, change.new, base, edits=True)
                self._write(rows, new, 1, change.new.version, paired=bool(old))
            rows.put(new)
        if change.cascades and old and change.stored in self._ties_from:
            self._cascade(change.stored, old, new, change.version)

    def _old_row(self, change: Change, image: Image, rows: _Rows) -> Row | None:
        stored, settings = change.stored, rows.shape.table.settings
        if rows.shape.table.definition.keyless:
            content = image.row[:-1]
            if twins := rows.by_content.get(content):
                twin = (*content, *next(iter(twins)))
                self._write(rows, twin, -1, image.version, paired=bool(change.new))
                return twin
            if content not in self._fetched.contents[stored]:
                self.missed.contents[stored].add(content)
        elif not image.presence:
            return image.row
        else:
            is_enough = not (change.new or self._needs_whole(change, image))
            if is_enough and not settings.needs_old_rows:
                return image.row
            if row := rows.by_key.get(key := rows.shape.key(image.row)):
                if settings.needs_old_rows:
                    self._write(rows, row, -1, image.version, paired=bool(change.new))
                return row
            if key not in self._fetched.keys[stored]:
                self.missed.keys[stored].add(key)
            if is_enough and settings.where:  # It is not mirrored, but its children may be.
                return image.row
        if not settings.where:
            self._fail(stored, "the store lacks a row that MySQL changed")
        return None

    def _needs_whole(self, change: Change, image: Image) -> bool:
        columns = self._shapes[change.stored].table.definition.columns
        return change.cascades and any(
            image.presence[columns.index(column)]
            for tie in self._ties_from[change.stored]
            for column in tie.link.parent_columns
        )

    def _completed(self, stored: str, image: Image, base: Row, edits: bool) -> Row:
        pick, edited = self._shapes[stored].completion(image.presence)
        row = pick(image.row + base)
        for place in edited if edits else ():
            try:
                document = apply_edits(base[place] or b"null", row[place])
                row = (*row[:place], document, *row[place + 1 :])
            except TableFault as fault:
                self._fail(stored, str(fault))
        return row

    def _default_row(self, stored: str) -> Row:
        if stored not in self._defaults:
            self._defaults[stored] = self._shapes[stored].defaults()
        return self._defaults[stored]

    def _cascade(self, parent: str, old: Row, new: Row | None, version: int) -> None:
        for tie in self._ties_from[parent]:
            assert tie.of_parent
            before, after = tie.of_parent(old), new and tie.of_parent(new)
            if None in before or before == after or tie.link.action(not new) is Action.NOTHING:
                continue
            if tie.child.table.stored in self._rows:
                self._act(tie, before, after, version)
            else:
                trigger = Trigger(version, tie.child.table.stored, tie.link.key.name, before, after)
                self.deferred.append(trigger)

    def _act(self, tie: Tie, before: Row, after: Row | None, version: int) -> None:
        stored = tie.child.table.stored
        rows, wanted = self._rows[stored], tie.comparable(before)
        if wanted not in self._fetched.children.get(tie, ()):
            self.missed.children[tie].add(wanted)
            return
        if tie in rows.ambiguous or not all(_UUID.fullmatch(before[i]) for i in tie.collated):
            self._fail(stored, f"a cascade from {tie.link.key.parent} depends on a collation")
        if tie.link.action(after is None) is Action.SET_NULL:
            after = tie.nulls
        matching = rows.by_tie[tie][wanted]
        for key in list(matching):
            old = rows.by_key[key]
            if old is None or key not in matching:  # A cascade within the table got there first.
                continue
            rows.remove(key)
            self._write(rows, old, -1, version, paired=after is not None)
            new = None
            if after is not None:
                edited = list(old)
                for place, value in zip(tie.places, after, strict=True):
                    edited[place] = value
                new = tuple(edited)
                self._write(rows, new, 1, version, paired=True)
                rows.put(new)
            self._cascade(stored, old, new, version)

    def _write(self, rows: _Rows, row: Row, sign: int, version: int, paired: bool) -> None:
        table, written = rows.shape.table, Written(row, sign, version, _PAIRED * paired)
        self.written[table.stored][rows.shape.sorting_key(row), version] = written
        if table.settings.needs_journal:
            self.journals[table.stored].append(written)

    def _fail(self, stored: str, reason: str) -> None:
        self.fault = self.fault or Unresolved(stored, reason)
