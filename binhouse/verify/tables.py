"""MySQL's tables, as information_schema describes them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from changes.schema import KINDS, Kind, Name
from ingest.mysql.connection import Connection, quoted


@dataclass(frozen=True)
class SourceColumn:
    name: str
    data_type: str
    full_type: str
    nullable: bool
    charset: str | None
    collation: str | None
    digits: int | None
    scale: int | None

    @property
    def kind(self) -> Kind | None:
        return KINDS.get(self.data_type)

    @property
    def labels(self) -> list[str]:
        """Of an ENUM or SET, still escaped, and with `?` for some characters."""
        return re.findall(r"'((?:[^']|'')*)'", self.full_type)


@dataclass(frozen=True)
class SourceTable:
    name: Name
    columns: tuple[SourceColumn, ...]
    key: tuple[SourceColumn, ...]
    """The primary key, or else the first unique one on NOT NULL columns, or else nothing."""
    ordered: int
    """How many of the key's leading columns its index holds whole and in one direction."""
    estimated_rows: int = field(compare=False)


def describe(connection: Connection, name: Name) -> SourceTable | None:
    """None if there is no such table."""
    tables = _ask(connection, name, "table_type, table_rows", "tables", "1")
    if not tables or tables[0][0] in ("VIEW", "SEQUENCE"):
        return None
    # information_schema leaves out the columns that the user may not read. This says so.
    connection.rows(f"SELECT * FROM {quoted(name)} LIMIT 0")
    listed = _ask(
        connection,
        name,
        "column_name, data_type, column_type, is_nullable = 'YES', character_set_name,"
        " collation_name, numeric_precision, COALESCE(numeric_scale, datetime_precision)",
        "columns",
        "ordinal_position",
    )
    columns = {row[0].lower(): SourceColumn(*row) for row in listed}
    key, ordered = _key(connection, name, columns)
    return SourceTable(name, tuple(columns.values()), key, ordered, tables[0][1] or 0)


def _ask(
    connection: Connection, name: Name, fields: str, view: str, order: str
) -> list[Sequence[Any]]:
    found = connection.rows(
        f"SELECT table_schema, table_name, {fields} FROM information_schema.{view}"
        f" WHERE table_schema = %s AND table_name = %s ORDER BY {order}",
        name,
    )
    # MariaDB compares these names without case, even where two tables differ in nothing else.
    return [row[2:] for row in [row for row in found if row[:2] == name] or found]


def _key(
    connection: Connection, name: Name, columns: dict[str, SourceColumn]
) -> tuple[tuple[SourceColumn, ...], int]:
    indexes = defaultdict(list)
    for _, repeats, index, _, column, direction, _, prefix, _, _, method, *_ in connection.rows(
        f"SHOW INDEX FROM {quoted(name)}"
    ):
        if not int(repeats):
            order = direction if method == "BTREE" and not prefix else None
            indexes[index].append((columns.get((column or "").lower()), order))
    for index in sorted(indexes, key=lambda index: index != "PRIMARY"):
        parts = indexes[index]
        key = tuple(column for column, _ in parts if column and not column.nullable)
        if len(key) == len(parts):
            breaks = (i for i, (_, order) in enumerate(parts) if not order or order != parts[0][1])
            return key, next(breaks, len(key))
    return (), 0
