"""Table map events, and whether one describes the table that we believe it does.

The layout follows `Table_map_event` in MySQL's rows_event.h.
"""

from collections.abc import Iterator
from typing import NamedTuple

from changes.errors import TableFault
from changes.schema import INTEGER_BYTES, Column, Definition, Kind, Name
from ingest.binlog.events import Reader
from ingest.ddl.session import Dialect
from ingest.kernels.core import Malformed
from ingest.kernels.events import HEADER, TABLE_ID_SIZE

BODY_AT = HEADER + TABLE_ID_SIZE + 2

_FLOAT, _DOUBLE, _DATE, _YEAR, _VARCHAR, _BIT = 4, 5, 10, 13, 15, 16
_TIMESTAMP, _DATETIME, _TIME = 17, 18, 19
_VECTOR, _JSON, _DECIMAL, _ENUM, _SET = 242, 245, 246, 247, 248
_BLOB, _STRING, _GEOMETRY = 252, 254, 255
_INTEGERS = {"tinyint": 1, "smallint": 2, "mediumint": 9, "int": 3, "bigint": 8}
_CLOCKS = {Kind.TIMESTAMP: (_TIMESTAMP, 4), Kind.DATETIME: (_DATETIME, 5), Kind.TIME: (_TIME, 3)}
_LENGTH_SIZES = {"tiny": 1, "": 2, "medium": 3, "long": 4}
_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4)
_SIGNEDNESS, _DEFAULT_CHARSET, _COLUMN_CHARSETS, _COLUMN_NAMES = 1, 2, 3, 4
_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE)


class _Logged(NamedTuple):
    """How a column appears in a table map, and its width as `ingest.kernels.images` has it."""

    code: int
    metadata: bytes
    width: int


def mapped_name(body: bytes, dialect: Dialect) -> Name:
    return _name(Reader(body), dialect)


def column_widths(body: bytes, definition: Definition, dialect: Dialect) -> list[int]:
    """Raises `TableFault` if the map is of a table with other columns."""
    fields = Reader(body)
    _name(fields, dialect)
    codes = fields.take(fields.packed())
    metadata = Reader(fields.take(fields.packed()))
    nullable = fields.integer((len(codes) + 7) // 8)
    columns = definition.columns
    # MariaDB keeps a hidden BIGINT at the end for each unique index on a long value.
    hidden = codes[len(columns) :]
    if len(codes) < len(columns) or (hidden and (set(hidden) != {8} or not dialect.mariadb)):
        raise TableFault(f"the binlog has {len(codes)} columns for it, not {len(columns)}")
    widths = []
    for i, column in enumerate(columns):
        logged = _logged(column, dialect)
        if (
            codes[i] != logged.code
            or metadata.take(len(logged.metadata)) != logged.metadata
            or column.nullable != nullable >> i & 1
        ):
            raise TableFault(f"the binlog has another type for its column {column.name}")
        widths.append(logged.width)
    _check_extras(fields, columns, dialect)
    return widths + [8] * len(hidden)


def _name(fields: Reader, dialect: Dialect) -> Name:
    try:
        database, table = (fields.take(fields.integer(1) + 1)[:-1].decode() for _ in range(2))
    except UnicodeDecodeError:
        raise Malformed("a table map's name is not UTF-8") from None
    return Name(dialect.folded(database), dialect.folded(table))


def _logged(column: Column, dialect: Dialect) -> _Logged:
    match column.kind:
        case Kind.INTEGER:
            return _Logged(_INTEGERS[column.data_type], b"", INTEGER_BYTES[column.data_type])
        case Kind.YEAR:
            return _Logged(_YEAR, b"", 1)
        case Kind.DATE:
            return _Logged(_DATE, b"", 3)
        case Kind.FLOAT:
            return _Logged(_FLOAT, b"\4", 4)
        case Kind.DOUBLE:
            return _Logged(_DOUBLE, b"\x08", 8)
        case Kind.BIT:
            whole, spare = divmod(column.length, 8)
            return _Logged(_BIT, bytes([spare, whole]), whole + (spare > 0))
        case Kind.DECIMAL:
            parts = column.length - column.scale, column.scale
            size = sum(digits // 9 * 4 + _DIGIT_BYTES[digits % 9] for digits in parts)
            return _Logged(_DECIMAL, bytes([column.length, column.scale]), size)
        case Kind.TIMESTAMP | Kind.DATETIME | Kind.TIME:
            code, size = _CLOCKS[column.kind]
            return _Logged(code, bytes([column.scale]), size + (column.scale + 1) // 2)
        case Kind.ENUM:
            size = 1 if len(column.labels) < 256 else 2
            return _Logged(_STRING, bytes([_ENUM, size]), size)
        case Kind.SET:
            size = (len(column.labels) + 7) // 8 if len(column.labels) <= 32 else 8
            return _Logged(_STRING, bytes([_SET, size]), size)
        case Kind.JSON:
            return _Logged(_JSON, b"\4", -4)
        case Kind.GEOMETRY:
            return _Logged(_GEOMETRY, b"\4", -4)
        case Kind.VECTOR:
            return _Logged(_VECTOR, b"\4", -4)
        case Kind.IDENTIFIER:
            return _Logged(_STRING, bytes([_STRING, 4 if column.data_type == "inet4" else 16]), -1)
        case Kind.TEXT | Kind.BYTES:
            return _logged_string(column, dialect.charset_widths.get(column.charset, 1))


def _logged_string(column: Column, character_size: int) -> _Logged:
    longest = column.length * character_size
    width = -1 if longest < 256 else -2
    if column.data_type in ("char", "binary"):
        # Two high bits of the length are folded into the type.
        return _Logged(_STRING, bytes([_STRING ^ (longest >> 4 & 0x30), longest & 0xFF]), width)
    if column.data_type in ("varchar", "varbinary"):
        return _Logged(_VARCHAR, longest.to_bytes(2, "little"), width)
    size = _LENGTH_SIZES[column.data_type[: -len("blob")]]
    return _Logged(_BLOB, bytes([size]), -size)


def _check_extras(fields: Reader, columns: tuple[Column, ...], dialect: Dialect) -> None:
    """What more the server logs depends on its version and on `binlog_row_metadata`."""
    while not fields.done:
        field, value = fields.integer(1), fields.take(fields.packed())
        if field == _SIGNEDNESS and not _signs_agree(value, columns):
            raise TableFault("the binlog has another signedness for one of its columns")
        if field in (_DEFAULT_CHARSET, _COLUMN_CHARSETS):
            ids = list(_packed_integers(Reader(value)))
            # A default is followed by pairs of a column and its own collation.
            known = (dialect.collations.get(i, "") for i in ids[:: 1 + (field == _DEFAULT_CHARSET)])
            logged = {collation.partition("_")[0] for collation in known} - {"binary"}
            ours = {column.charset for column in columns if column.kind is Kind.TEXT}
            # MariaDB's UUID and INET columns count as latin1 text here.
            if "" not in logged and not ours <= logged:
                raise TableFault("the binlog has another character set for one of its columns")
        if field == _COLUMN_NAMES:
            names = Reader(value)
            if any(names.take(names.packed()) != column.name.encode() for column in columns):
                raise TableFault("the binlog has another name for one of its columns")


def _signs_agree(bits: bytes, columns: tuple[Column, ...]) -> bool:
    """One bit for each number, from the top. Versions differ on whether YEAR is one."""
    return any(
        all(
            column.kind is not Kind.INTEGER
            or column.unsigned == int.from_bytes(bits[i // 8 :][:1]) >> (7 - i % 8) & 1
            for i, column in enumerate(c for c in columns if c.kind in counted)
        )
        for counted in (_NUMBERS, (*_NUMBERS, Kind.YEAR))
    )


def _packed_integers(fields: Reader) -> Iterator[int]:
    while not fields.done:
        yield fields.packed()
