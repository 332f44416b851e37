"""Reads single rows of a live table again, and fits them into the stream, without a lock.

The rows are read while the stream is between transactions, and sent once it has passed the moment
of that read. A row that the stream has not touched in between is still as it was read. One that
it has touched is read once more.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from changes.arrow import concatenated, filler, plain_array, plain_values
from changes.catalog import State, Table, Wait
from changes.errors import TableFault
from changes.messages import FLAGS, SIGN, VERSION, Flag
from changes.repairs import MOST_KEYS, Repair
from changes.schema import Action, Column, Name
from ingest.binlog.position import Position
from ingest.copy.result import Selection
from ingest.kernels.core import Malformed
from ingest.literals import SPELLABLE, literal
from ingest.mysql.connection import Connection, Refused, quoted
from ingest.mysql.server import Server
from ingest.tables import Stale, Tables

Key = tuple[Any, ...]

_MOST_OWED_KEYS = 40 * MOST_KEYS
_MOST_BYTES = 128 << 20
_MOST_ROUNDS = 30
_LONGEST_OWED_SECONDS = 30
_TOKENS_REMEMBERED = 8


@dataclass
class _Reading:
    rows: pa.Table
    until: Position
    keys: set[Key]
    touched: set[Key] = field(default_factory=set)


@dataclass
class _Job:
    table: Table
    keys: set[Key]
    token: str = ""
    """Empty if the stream owes these rows."""
    since: float = field(default_factory=time.monotonic)
    rounds: int = 0
    reading: _Reading | None = None


class Rereads:
    """Raises `Stale` for a table whose rows cannot be had in this way."""

    def __init__(self, server: Server, tables: Tables, repaired: tuple[str, ...]) -> None:
        self._server, self._tables = server, tables
        self._jobs: list[_Job] = []
        self.repaired = repaired

    @property
    def has_work(self) -> bool:
        return bool(self._jobs)

    @property
    def owing(self) -> dict[Name, Wait]:
        """The tables that lack changes, so that nothing may be committed."""
        wait = Wait("rows that it had to read again were not there in time")
        return {job.table.name: wait for job in self._jobs if not job.token}

    def repair(self, repair: Repair) -> None:
        table = self._tables.catalog.tables.get(repair.stored)
        known = repair.token in (*self.repaired, *(job.token for job in self._jobs))
        if table and table.state is State.LIVE and not known:
            if table.settings.needs_old_rows:
                raise _stale(table, "some of its rows differ")
            try:
                keys = _keys(table, repair.keys.drop_null())
            except (pa.ArrowException, KeyError):
                raise _stale(
                    table, "a repair was asked for with keys that it cannot have"
                ) from None
            self._jobs.append(_Job(table, set(keys), repair.token))

    def owe(self, table: Table, rows: pa.Table) -> None:
        """These rows' changes were left out of the stream."""
        may_move_unseen = any(
            key.on_update is Action.CASCADE and {*key.columns} & {*table.definition.key}
            for key in table.definition.foreign_keys
        )
        if table.state is not State.LIVE or table.settings.needs_old_rows or may_move_unseen:
            reason = "a partial row image left it unknown what a row now is"
            raise Stale({table.name: Wait(reason, needs_snapshot=table.state is State.COPYING)})
        job = next((j for j in self._jobs if j.table is table and not j.token), None)
        if job is None:
            self._jobs.append(job := _Job(table, set()))
        job.keys.update(_keys(table, rows))
        if len(job.keys) > _MOST_OWED_KEYS or any(_are_inexact(table, rows)):
            raise _stale(table, "too many of its rows would have to be read again")

    def watch(self, changes: Mapping[str, pa.Table]) -> None:
        for job in self._jobs:
            if not job.reading:
                continue
            if (rows := changes.get(job.table.stored)) is not None:
                job.reading.touched.update(_keys(job.table, rows))
            if any(map(_may_cascade, map(changes.get, self._ancestors(job.table)))):
                job.reading.touched.update(job.reading.keys)

    def tend(self, position: Position, last_version: int) -> Iterator[tuple[Table, pa.Table]]:
        """Between transactions. The rows that it yields have the versions after `last_version`."""
        for job in list(self._jobs):
            table = self._tables.catalog.tables.get(job.table.stored)
            if table is None or table.state is not State.LIVE:
                self._jobs.remove(job)
                continue
            if not job.token and time.monotonic() > job.since + _LONGEST_OWED_SECONDS:
                raise Stale(self.owing)
            if table is not job.table:  # What was read has the old definition.
                job.table, job.reading = table, None
            if job.reading and position >= job.reading.until:
                rows = self._finish(job, job.reading, last_version)
                last_version += len(rows)
                if len(rows):
                    yield table, rows

    def begin(self) -> None:
        """Between transactions, and best when the stream has caught up."""
        if any(job.reading for job in self._jobs) or not self._jobs:
            return
        job = min(self._jobs, key=lambda job: bool(job.token))
        job.rounds += 1
        try:
            if job.rounds > _MOST_ROUNDS + len(job.keys) // MOST_KEYS:
                raise TableFault("they keep changing")
            if not job.keys:
                raise TableFault("no key was given")
            if self._server.settled_end():
                keys = set(list(job.keys)[:MOST_KEYS])
                job.reading = _Reading(self._read(job.table, keys), self._server.binlog_end(), keys)
        except (TableFault, Malformed, Refused) as error:
            if job.token:  # One that is owed goes on holding back commits.
                self._jobs.remove(job)
            raise _stale(job.table, f"some rows cannot be read again: {error}") from None

    def _read(self, table: Table, keys: set[Key]) -> pa.Table:
        columns, key = table.definition.columns, _key_columns(table)
        if table.definition.keyless or any(column.kind not in SPELLABLE for column in key):
            raise TableFault("it has no key by which to find them")
        listed = ", ".join(f"({', '.join(map(literal, key, values))})" for values in keys)
        names = ", ".join(quoted(column.name) for column in key)
        parts, size = [filler(columns, 0)], 0
        with Connection(self._server.address) as connection:
            for part in Selection(columns, self._server.charsets).read(
                connection,
                [quoted(column.name) for column in columns],
                f"FROM {quoted(table.name)} WHERE ({names}) IN ({listed})",
            ):
                parts.append(part)
                if (size := size + part.nbytes) > _MOST_BYTES:
                    raise TableFault("they are too large")
        return concatenated(parts)

    def _finish(self, job: _Job, reading: _Reading, last_version: int) -> pa.Table:
        """A deletion of each key, then the rows that MySQL has."""
        table, found_keys = job.table, _keys(job.table, reading.rows)
        settled = reading.keys - reading.touched
        found = reading.rows.filter(
            pa.array([key not in reading.touched for key in found_keys], pa.bool_())
        )
        # Under a collation, MySQL may answer with a key other than the one asked for.
        job.keys = (job.keys - settled) | reading.touched.intersection(found_keys)
        job.reading = None
        if not job.keys:
            self._jobs.remove(job)
            if job.token:
                self.repaired = (*self.repaired, job.token)[-_TOKENS_REMEMBERED:]
        gone = filler(table.definition.columns, len(settled))
        for column, values in zip(_key_columns(table), zip(*settled, strict=True), strict=False):
            at = gone.schema.get_field_index(column.stored)
            gone = gone.set_column(at, column.stored, plain_array(values, column.arrow_type))
        rows = concatenated([gone, found])
        signs = np.repeat(np.array([-1, 1], np.int8), [len(gone), len(found)])
        versions = np.arange(last_version + 1, last_version + 1 + len(rows), dtype=np.uint64)
        return (
            rows.append_column(SIGN, pa.array(signs))
            .append_column(VERSION, pa.array(versions))
            .append_column(FLAGS, pa.array(np.zeros(len(rows), np.uint8)))
        )

    def _ancestors(self, table: Table) -> set[str]:
        found: set[str] = set()
        children = [table]
        while children:
            for key in children.pop().definition.foreign_keys:
                parent = self._tables.followed(key.parent)
                if key.acts and parent and parent.stored not in found:
                    found.add(parent.stored)
                    children.append(parent)
        return found


def _stale(table: Table, reason: str) -> Stale:
    return Stale({table.name: Wait(reason)})


def _key_columns(table: Table) -> list[Column]:
    return [table.definition.by_stored[stored] for stored in table.definition.key]


def _keys(table: Table, rows: pa.Table) -> list[Key]:
    columns = (plain_values(rows[c.stored].cast(c.arrow_type)) for c in _key_columns(table))
    return list(zip(*columns, strict=True))


def _are_inexact(table: Table, rows: pa.Table) -> Iterator[bool]:
    for column in _key_columns(table):
        yield column.exact in rows.column_names and any(rows[column.exact].to_pylist())


def _may_cascade(rows: pa.Table | None) -> bool:
    return rows is not None and pc.max(rows[FLAGS]).as_py() >= Flag.CASCADES
