"""What a MySQL table looks like, and the Arrow columns that carry its rows."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa


class Name(NamedTuple):
    database: str
    table: str

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"


class Kind(StrEnum):
    """A family of MySQL types whose values are carried in the same way."""

    INTEGER = "integer"
    YEAR = "year"
    BIT = "bit"
    DECIMAL = "decimal"
    FLOAT = "float"
    DOUBLE = "double"
    DATE = "date"
    DATETIME = "datetime"
    TIMESTAMP = "timestamp"
    TIME = "time"
    TEXT = "text"
    BYTES = "bytes"
    ENUM = "enum"
    SET = "set"
    JSON = "json"
    GEOMETRY = "geometry"
    VECTOR = "vector"
    IDENTIFIER = "identifier"  # MariaDB's UUID, INET4 and INET6: bytes that read as text


INTEGER_BYTES = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}

KINDS = {
    data_type: kind
    for kind, data_types in {
        Kind.INTEGER: " ".join(INTEGER_BYTES),
        Kind.TEXT: "char varchar tinytext text mediumtext longtext",
        Kind.BYTES: "binary varbinary tinyblob blob mediumblob longblob",
        Kind.GEOMETRY: "geometry point linestring polygon multipoint multilinestring multipolygon"
        " geomcollection geometrycollection",
        Kind.IDENTIFIER: "uuid inet4 inet6",
    }.items()
    for data_type in data_types.split()
} | {
    data_type: Kind(data_type)
    for data_type in (
        "year", "bit", "decimal", "float", "double", "date", "datetime", "timestamp", "time",
        "enum", "set", "json", "vector",
    )
}  # fmt: skip
"""The kind of each DATA_TYPE of information_schema that can be mirrored."""

UNICODE = ("utf8mb4", "utf8mb3", "utf8")

FIRST_DAY = -719162
"""0001-01-01 in days since 1970: what a zero or impossible date reads as."""


class Constant(NamedTuple):
    """One value, in the form in which Arrow holds it.

    Integers, YEAR and BIT are an int; FLOAT and DOUBLE a float; DECIMAL its digits as a str;
    DATE is days, and DATETIME and TIMESTAMP microseconds, since 1970; TIME is microseconds. All
    else is bytes, text being UTF-8. NULL is None.
    """

    value: int | float | str | bytes | None
    exact: bytes = b""


@dataclass(frozen=True)
class Column:
    name: str
    stored: str
    """The column's name in messages and in the store. A rename in MySQL leaves it as it is."""
    data_type: str
    nullable: bool
    unsigned: bool = False
    length: int = 0
    """Characters of CHAR and VARCHAR, bytes of BINARY and VARBINARY, bits, or decimal digits."""
    scale: int = 0
    """Digits after the point, of a DECIMAL or of a second."""
    collation: str = ""
    """Set for text, ENUM and SET only."""
    labels: tuple[str, ...] = ()
    generated: bool = False
    default: Constant | None = None
    """What an INSERT that leaves the column out stores; None unless that is known for certain."""
    backfill: Constant | None = None
    """For a column that was added in place: what the rows from before hold."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.data_type]

    @property
    def charset(self) -> str:
        return self.collation.partition("_")[0]

    @property
    def exact(self) -> str | None:
        """The name of the column that keeps what this one's type cannot hold, if there can be any.

        It is empty for all other values. It holds the text of a zero or impossible date as MySQL
        prints it; a geometry's SRID in digits, unless 0; the bytes of text that Unicode does not
        bring back; and, where '' is a label, `0` for the error value of an ENUM and the number
        of a SET that holds that label.
        """
        needed = (
            self.kind in (Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP, Kind.GEOMETRY)
            or (self.kind is Kind.TEXT and self.charset not in (*UNICODE, "latin1"))
            or "" in self.labels
        )
        return f"{self.stored}_exact" if needed else None

    @property
    def arrow_type(self) -> pa.DataType:
        match self.kind:
            case Kind.INTEGER:
                return _integer(8 * INTEGER_BYTES[self.data_type], self.unsigned)
            case Kind.YEAR:
                return pa.uint16()
            case Kind.BIT:
                return _integer(self.length, unsigned=True)
            case Kind.DECIMAL:
                decimal = pa.decimal128 if self.length <= 38 else pa.decimal256
                return decimal(self.length, self.scale)
            case Kind.FLOAT:
                return pa.float32()
            case Kind.DOUBLE:
                return pa.float64()
            case Kind.DATE:
                return pa.date32()
            case Kind.DATETIME | Kind.TIMESTAMP:
                return pa.timestamp("us", "UTC")
            case Kind.TIME:
                return pa.duration("us")
            case _:
                return pa.large_binary()


class Action(StrEnum):
    """What a foreign key does to the child's rows. RESTRICT and NO ACTION do nothing."""

    NOTHING = "nothing"
    CASCADE = "cascade"
    SET_NULL = "set null"


@dataclass(frozen=True)
class ForeignKey:
    name: str
    columns: tuple[str, ...]
    """Stored names, in the table that has the constraint."""
    parent: Name
    parent_columns: tuple[str, ...]
    """MySQL's names, as the parent need not be mirrored, or even exist."""
    on_delete: Action
    on_update: Action

    @property
    def acts(self) -> bool:
        return (self.on_delete, self.on_update) != (Action.NOTHING, Action.NOTHING)


@dataclass(frozen=True)
class Definition:
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    """Stored names of the columns by which the store finds a row. It never changes in place.

    They are those of `key_index`, or else all columns that the table had at first.
    """
    key_index: str
    """PRIMARY, or else the first unique index on NOT NULL columns, or else empty."""
    foreign_keys: tuple[ForeignKey, ...]
    collation: str
    engine: str
    """In lower case."""
    columns_ever: int
    """How many stored names were given out, so that none is used twice."""

    @property
    def keyless(self) -> bool:
        return not self.key_index

    @property
    def transactional(self) -> bool:
        return self.engine in ("innodb", "rocksdb")

    @cached_property
    def by_stored(self) -> dict[str, Column]:
        return {column.stored: column for column in self.columns}

    def named(self, name: str) -> Column | None:
        """MySQL's column names do not depend on case."""
        return next((c for c in self.columns if c.name.lower() == name.lower()), None)


def stored_name(name: str, number: int) -> str:
    """A readable name that needs no quoting, and that no engine or bookkeeping column has."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40]
    return f"{plain if plain[:1].isalpha() else 'x' + plain}_{number}"


def _integer(bits: int, unsigned: bool) -> pa.DataType:
    width = next(width for width in (8, 16, 32, 64) if bits <= width)
    return pa.type_for_alias(f"{'u' if unsigned else ''}int{width}")
