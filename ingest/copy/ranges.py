"""Cuts a table into ranges of its key, one after the other, as they are needed.

MySQL does all the comparing, so any collation works. A range is `after < key <= last`, which
covers every row whatever the bounds are; they only decide how even the ranges are.
"""

from collections.abc import Sequence
from typing import NamedTuple

from changes.catalog import Table
from changes.schema import Column, Kind
from ingest.mysql.connection import Connection, quoted

Bound = tuple[str, ...]
"""A value of the leading key columns, as SQL literals."""

RANGE_ROWS = 200_000

_COMPARABLE = (
    Kind.INTEGER, Kind.DECIMAL, Kind.YEAR, Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP, Kind.TIME,
    Kind.TEXT, Kind.BYTES, Kind.IDENTIFIER,
)  # fmt: skip


class Range(NamedTuple):
    after: Bound | None
    last: Bound | None
    where: str


class Ranges:
    def __init__(self, table: Table, after: Bound | None) -> None:
        self._table = table
        self._after = after
        self._columns: list[Column] | None = None
        self.dense = False
        """The last range of an integer key was well filled, so the next needs no looking up."""
        self.exhausted = False

    def next(self, connection: Connection) -> Range:
        if self._columns is None:
            self._columns = self._index_columns(connection)
        after, last = self._after, self._next_bound(connection, self._columns)
        if last == after:  # More equal values of the leading columns than a range holds.
            last = None
        self._after, self.exhausted = last, last is None
        conditions = [
            _comparison(self._columns, bound, *signs)
            for bound, signs in ((after, (">", ">")), (last, ("<", "<=")))
            if bound
        ]
        return Range(after, last, f"WHERE {' AND '.join(conditions)}" if conditions else "")

    def _next_bound(self, connection: Connection, columns: list[Column]) -> Bound | None:
        if not columns:
            return None
        whole_key = len(self._table.definition.key) == 1 and columns[0].kind is Kind.INTEGER
        if self._after and self.dense and whole_key:
            return (str(int(self._after[0]) + RANGE_ROWS),)
        where = f"WHERE {_comparison(columns, self._after, '>', '>')}" if self._after else ""
        # The subquery keeps MySQL from working out the literals of every row that it skips.
        names = ", ".join(quoted(column.name) for column in columns)
        found = connection.rows(
            f"SELECT {', '.join(map(_spelling, columns))} FROM (SELECT {names}"
            f" FROM {quoted(self._table.name)} {where} ORDER BY {names}"
            f" LIMIT 1 OFFSET {RANGE_ROWS - 1}) AS bound"
        )
        return tuple(map(_literal, columns, found[0])) if found else None

    def _index_columns(self, connection: Connection) -> list[Column]:
        """The leading columns that the index holds whole and in one direction."""
        definition = self._table.definition
        parts = connection.rows(
            "SELECT sub_part, collation, index_type FROM information_schema.statistics"
            " WHERE table_schema = %s AND table_name = %s AND index_name = %s"
            " ORDER BY seq_in_index",
            [*self._table.name, definition.key_index],
        )
        columns = []
        for stored, (prefix, direction, kind) in zip(definition.key, parts, strict=False):
            column = definition.by_stored[stored]
            if prefix or direction != parts[0][1] or kind != "BTREE":
                break
            # MariaDB's index of UUIDs of mixed versions loses rows in a range.
            if column.kind not in _COMPARABLE or column.data_type == "uuid":
                break
            columns.append(column)
        return columns


def _spelling(column: Column) -> str:
    if column.kind in (Kind.TEXT, Kind.BYTES):
        return f"HEX({quoted(column.name)})"
    return f"CONCAT({quoted(column.name)})"


def _literal(column: Column, spelled: str) -> str:
    match column.kind:
        case Kind.TEXT:
            return f"_{column.charset} X'{spelled}' COLLATE {column.collation}"
        case Kind.BYTES:
            return f"X'{spelled}'"
        case Kind.INTEGER | Kind.DECIMAL | Kind.YEAR:
            return spelled
        case _:
            return f"'{spelled}'"


def _comparison(columns: Sequence[Column], bound: Bound, strictly: str, lastly: str) -> str:
    """Spelled out, because MySQL makes no index range of `(a, b) > (1, 2)`."""
    name, value = quoted(columns[0].name), bound[0]
    if len(bound) == 1:
        return f"{name} {lastly} {value}"
    rest = _comparison(columns[1:], bound[1:], strictly, lastly)
    return f"({name} {strictly} {value} OR ({name} = {value} AND {rest}))"
