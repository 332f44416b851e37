"""Cuts a table into ranges of its key, so that no statement on MySQL runs for long.

A range is `after < key <= last`, so the ranges cover every row whatever the bounds are.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from binhouse.verify.tables import SourceColumn, SourceTable
from changes.schema import Kind
from ingest.mysql.connection import Connection, quoted

_UNORDERED = (Kind.BIT, Kind.FLOAT, Kind.DOUBLE, Kind.ENUM, Kind.SET, Kind.GEOMETRY)
"""MySQL does not compare these with a literal as it sorts them."""
_SPARSEST = 4
"""An integer key with at most this many values to a row is cut by arithmetic, with no reading."""

Bound = Sequence[str]
Spell = Callable[[SourceColumn, str], tuple[str, str]]
"""Gives a column and a bound's value for it in one engine's SQL."""


class Range(NamedTuple):
    columns: Sequence[SourceColumn] = ()
    after: Bound | None = None
    last: Bound | None = None

    def condition(self, spell: Spell) -> str:
        conditions = [
            _comparison(list(map(spell, self.columns, bound)), *signs)
            for bound, signs in ((self.after, (">", ">")), (self.last, ("<", "<=")))
            if bound
        ]
        return " AND ".join(conditions) or "TRUE"


def is_ordered_alike(table: SourceTable) -> bool:
    """Whether ClickHouse can select the same ranges. It knows nothing of MySQL's collations."""
    kinds = {column.kind for column in _columns(table)}
    return bool(kinds) and kinds <= {Kind.INTEGER, Kind.BYTES}


def ranges(connection: Connection, table: SourceTable, rows: int) -> Iterator[Range]:
    columns = _columns(table)
    bounds = _even_bounds(connection, table, rows) or _read_bounds(connection, table, rows)
    for after, last in pairwise(chain([None], bounds, [None])):
        yield Range(columns, after, last)


def in_mysql(column: SourceColumn, value: str) -> tuple[str, str]:
    match column.kind:
        case Kind.TEXT:
            literal = f"_{column.charset} X'{value}' COLLATE {column.collation}"
        case Kind.BYTES:
            literal = f"X'{value}'"
        case Kind.INTEGER | Kind.DECIMAL | Kind.YEAR:
            literal = value
        case _:
            literal = f"'{value}'"
    return quoted(column.name), literal


def _columns(table: SourceTable) -> list[SourceColumn]:
    return list(takewhile(_can_bound, table.key[: table.ordered]))


def _can_bound(column: SourceColumn) -> bool:
    # MariaDB's index of UUIDs of mixed versions loses rows in a range.
    return column.kind not in _UNORDERED and column.data_type != "uuid"


def _even_bounds(connection: Connection, table: SourceTable, rows: int) -> Iterator[Bound] | None:
    if len(table.key) != 1 or not table.ordered or table.key[0].kind is not Kind.INTEGER:
        return None
    key = quoted(table.key[0].name)
    [(low, high)] = connection.rows(f"SELECT MIN({key}), MAX({key}) FROM {quoted(table.name)}")
    if low is None or high - low > _SPARSEST * max(rows, table.estimated_rows):
        return None
    return ([str(bound)] for bound in range(low + rows - 1, high, rows))


def _read_bounds(connection: Connection, table: SourceTable, rows: int) -> Iterator[Bound]:
    columns = _columns(table)
    names = ", ".join(quoted(column.name) for column in columns)
    spelled = ", ".join(
        f"{'HEX' if column.kind in (Kind.TEXT, Kind.BYTES) else 'CONCAT'}({quoted(column.name)})"
        for column in columns
    )
    after = None
    while columns:
        found = connection.rows(
            f"SELECT {spelled} FROM (SELECT {names} FROM {quoted(table.name)}"
            f" WHERE {Range(columns, after).condition(in_mysql)}"
            f" ORDER BY {names} LIMIT 1 OFFSET {rows - 1}) AS bound"
        )
        if not found or found[0] == after:
            return
        yield (after := found[0])


def _comparison(parts: list[tuple[str, str]], strictly: str, lastly: str) -> str:
    """Spelled out, because MySQL makes no index range of `(a, b) > (1, 2)`."""
    (name, value), *rest = parts
    if not rest:
        return f"{name} {lastly} {value}"
    tied = _comparison(rest, strictly, lastly)
    return f"({name} {strictly} {value} OR ({name} = {value} AND {tied}))"
