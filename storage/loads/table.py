"""Fills a hidden twin of the table, and then publishes it in one step.

Only three steps hold up under kill -9: adding one part, renaming a table, and exchanging two.
REPLACE PARTITION renames parts one by one. A server finishes it whatever becomes of its client, but
the embedded engine dies with its process, so there it is done on a clone that is then exchanged.
"""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any, Protocol

from changes.errors import Fatal, Unavailable
from changes.schema import Name
from storage import sql
from storage.engine import OWN_QUERIES
from storage.loads.conversion import Column
from storage.loads.files import File

LARGEST_BLOCK_BYTES = 128 << 20
"""More is not held in memory, but merged on disk into one part."""

_TWIN = "_binhouse_load_"
_ABANDONED_SECONDS = 86_400
_REPLICATED = re.compile(r"^(?:Replicated|Shared)(\w*MergeTree)(?:(\()'[^']*', '[^']*'(?:, )?)?")
_INSERTING = {
    "async_insert": 0,
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
    "deduplicate_insert_select": "disable",
    "insert_null_as_default": 1,
    "insert_allow_materialized_columns": 1,
    "max_partitions_per_insert_block": 0,
}
_AS_ONE_BLOCK = {
    "min_insert_block_size_rows": 1 << 40,
    "min_insert_block_size_bytes": 1 << 40,
    "max_insert_threads": 1,
}


class Mode(Enum):
    APPEND = auto()
    REPLACE = auto()
    REPLACE_PARTITION = auto()


class Destination(Protocol):
    is_embedded: bool
    """If so, no other load is running."""

    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    def run(self, statement: str) -> None: ...

    def insert(self, into: str, structure: str, block: bytes) -> None:
        """`into` is an INSERT up to its SELECT, and `block` is RowBinary."""


class OwnTable:
    def __init__(self, destination: Destination, name: Name) -> None:
        self._to, self._name, self._table = destination, name, sql.name(*name)
        found = destination.rows(
            "SELECT engine, engine_full, notEmpty(dependencies_table) FROM system.tables"
            f" WHERE {_naming(name, 'name')}"
        )
        self.exists = bool(found)
        self._engine, self._layout, self._feeds_views = found[0] if found else ("", "", False)
        self._is_replicated = bool(_REPLICATED.match(self._engine))
        self._known = {name for (name,) in destination.rows("SELECT name FROM system.settings")}

    def columns(self, *also: str) -> list[Column]:
        """Those that a file can fill, and `also` those with these kinds of default."""
        found = self._to.rows(
            "SELECT name, type, default_kind FROM system.columns"
            f" WHERE {_naming(self._name)} ORDER BY position"
        )
        return [Column(*row) for row in found if row[2] in ("", "DEFAULT", *also)]

    def check(self, mode: Mode) -> None:
        if not self.exists:
            return
        if not self._engine.endswith("MergeTree"):
            raise self._not_atomic(f"it is a {self._engine} table. Make it a MergeTree")
        if self._feeds_views:
            raise self._not_atomic("a materialized view reads it, and is written separately")
        if self._is_replicated and mode is Mode.REPLACE:
            raise self._not_atomic(
                "its replicas would be exchanged one by one. Use --replace-partition, which"
                " replaces all of a table that has no PARTITION BY"
            )

    def load(self, files: Sequence[File], columns: Sequence[Column], mode: Mode) -> int:
        """Returns the number of rows."""
        filled = [file.matched(columns) for file in files]
        self._drop_abandoned_twins()
        with self._twin(columns) as twin:
            for file, own in zip(files, filled, strict=True):
                structure = ", ".join(f"c{n} {column.carrier}" for n, column in enumerate(own))
                into = self._insert_into(sql.name(*twin), own, {})
                for block in file.blocks(own):
                    self._to.insert(into, structure, block)
            [(count,)] = self._to.rows(f"SELECT count() FROM {sql.name(*twin)}")
            if not count and (mode is not Mode.APPEND or not self.exists):
                raise Fatal("The files have no rows, so nothing was changed.")
            if count:
                self._publish(twin, mode)
        return int(count)

    def _publish(self, twin: Name, mode: Mode) -> None:
        self._to_disk()
        if not self.exists:
            self._step(f"RENAME TABLE {sql.name(*twin)} TO {self._table}")
        elif mode is Mode.REPLACE:
            self._step(f"EXCHANGE TABLES {sql.name(*twin)} AND {self._table}")
        elif len(partitions := self._partitions(twin)) > 1:
            listed = ", ".join(sorted(partitions.values()))
            raise self._not_atomic(
                f"the rows fall in {len(partitions)} partitions ({listed:.200}). Load each"
                " partition's rows by themselves, or all of the table with --replace"
            )
        else:
            source = f"PARTITION ID {sql.text(min(partitions))} FROM {sql.name(*twin)}"
            if mode is Mode.APPEND:
                self._append(twin, source)
            elif self._to.is_embedded:
                self._replace_in_clone(source)
            else:
                self._step(f"ALTER TABLE {self._table} REPLACE {source}")

    def _append(self, twin: Name, source: str) -> None:
        rows, columns = sql.name(*twin), self.columns("MATERIALIZED")
        listed = ", ".join(sql.name(column.name) for column in columns)
        [(size,)] = self._to.rows(f"SELECT sum(byteSize({listed})) FROM {rows}")
        if size <= LARGEST_BLOCK_BYTES:
            into = self._insert_into(self._table, columns, _AS_ONE_BLOCK)
            return self._step(f"{into} SELECT {listed} FROM {rows}")
        if self._is_replicated:  # It would take a part that equals an earlier one for a repeat.
            raise self._not_atomic(
                f"its {size >> 20} MiB are more than one block of {LARGEST_BLOCK_BYTES >> 20} MiB."
                " Split the files, or use --replace-partition"
            )
        self._to.run(f"OPTIMIZE TABLE {rows} FINAL")
        if len(self._parts(twin, "name")) > 1:
            raise self._not_atomic("ClickHouse did not merge the rows. It may lack the disk space")
        self._to_disk()
        return self._step(f"ALTER TABLE {self._table} ATTACH {source}")

    def _replace_in_clone(self, source: str) -> None:
        """The clone's files are hard links, so it copies nothing."""
        before = self._writes()
        with self._twin([]) as name:
            clone = sql.name(*name)
            for partition in map(sql.text, self._partitions(self._name)):
                self._to.run(
                    f"ALTER TABLE {clone} ATTACH PARTITION ID {partition} FROM {self._table}"
                )
            self._to.run(f"ALTER TABLE {clone} REPLACE {source}")
            self._to_disk()
            if self._writes() != before:
                raise self._not_atomic("something else is writing to it. Try again")
            self._step(f"EXCHANGE TABLES {clone} AND {self._table}")

    def _writes(self) -> object:
        """Two answers differ if the table was written in between, or is being written."""
        running = self._to.rows(
            "SELECT elapsed FROM system.processes WHERE query_kind IN ('Insert', 'Alter', 'Delete')"
            f" AND position(query, {sql.text(self._name.table)})"
            f" AND Settings['log_comment'] != {sql.text(OWN_QUERIES)}"
        )
        blocks = "partition_id, max(greatest(max_block_number, data_version))"
        return running, self._parts(self._name, blocks)

    def _step(self, statement: str) -> None:
        try:
            self._to.run(statement)
        except Unavailable as error:
            raise Fatal(
                f"{error} That was at the last step, so {self._name} has all of this load or none."
                " See which before you load again."
            ) from None
        self._to_disk()

    def _to_disk(self) -> None:
        """The user's table need not have the settings by which ClickHouse syncs its files."""
        if self._to.is_embedded:
            os.sync()

    @contextmanager
    def _twin(self, columns: Sequence[Column]) -> Iterator[Name]:
        name = Name(self._name.database, _TWIN + secrets.token_hex(8))
        if not self.exists:
            self._to.run(f"CREATE DATABASE IF NOT EXISTS {sql.name(name.database)}")
            listed = ", ".join(f"{sql.name(column.name)} {column.type}" for column in columns)
            definition = f"({listed}) ENGINE = MergeTree ORDER BY tuple()"
        else:
            plain = " ENGINE = " + _REPLICATED.sub(r"\1\2", self._layout)
            definition = f"AS {self._table}{plain * self._is_replicated}"
        try:
            self._to.run(f"CREATE TABLE {sql.name(*name)} {definition}")
            yield name
        finally:
            with suppress(Fatal, Unavailable):  # A later load drops it.
                self._drop(name)

    def _drop_abandoned_twins(self) -> None:
        age = 0 if self._to.is_embedded else _ABANDONED_SECONDS
        for name in self._to.rows(
            f"SELECT database, name FROM system.tables WHERE match(name, '^{_TWIN}[0-9a-f]{{16}}$')"
            f" AND ({age} = 0 OR metadata_modification_time < now() - {age})"
        ):
            self._drop(Name(*name))

    def _drop(self, name: Name) -> None:
        self._to.run(f"DROP TABLE IF EXISTS {sql.name(*name)}{' SYNC' * self._to.is_embedded}")

    def _insert_into(self, table: str, columns: Sequence[Column], more: dict[str, int]) -> str:
        settings = {name: v for name, v in (_INSERTING | more).items() if name in self._known}
        listed = ", ".join(sql.name(column.name) for column in columns)
        return f"INSERT INTO {table} ({listed}) SETTINGS {sql.assignments(settings)}"

    def _partitions(self, name: Name) -> dict[str, str]:
        return dict(self._parts(name, "partition_id, partition"))

    def _parts(self, name: Name, listed: str) -> list[tuple[Any, ...]]:
        return self._to.rows(
            f"SELECT {listed} FROM system.parts WHERE active AND rows AND {_naming(name)}"
            " GROUP BY ALL ORDER BY ALL"
        )

    def _not_atomic(self, reason: str) -> Fatal:
        return Fatal(
            f"This load into {self._name} cannot be atomic: {reason}. Nothing was changed."
        )


def _naming(name: Name, column: str = "table") -> str:
    return f"database = {sql.text(name.database)} AND {column} = {sql.text(name.table)}"
