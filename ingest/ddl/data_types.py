"""Reads a column's type, in any of its spellings, and names it as information_schema does."""

from dataclasses import dataclass, field, replace

from changes.schema import KINDS, Column, Kind
from ingest.ddl.charsets import WIDE, Declared, width
from ingest.ddl.literals import Bits, Literal, Text, read_literal
from ingest.ddl.reader import Reader
from ingest.ddl.session import Mode, Session, Unreadable

LARGE_BYTES = {
    "tiny": (1 << 8) - 1,
    "": (1 << 16) - 1,
    "medium": (1 << 24) - 1,
    "long": (1 << 32) - 1,
}
"""The capacity of TEXT and BLOB, by the prefix of the type's name."""

_LONGEST_VARCHAR = 65532

_SYNONYMS = {
    "tinyint": "BOOL, BOOLEAN, INT1",
    "smallint": "INT2",
    "mediumint": "INT3, MIDDLEINT",
    "int": "INTEGER, INT4",
    "bigint": "INT8, SERIAL",
    "decimal": "DEC, NUMERIC, FIXED",
    "float": "FLOAT4",
    "double": "DOUBLE PRECISION, FLOAT8 PRECISION, FLOAT8, REAL",
    "char": "CHARACTER, NCHAR, NATIONAL CHAR, NATIONAL CHARACTER",
    "varchar": "CHAR VARYING, CHARACTER VARYING, VARCHARACTER, NVARCHAR, NCHAR VARCHAR,"
    " NCHAR VARCHARACTER, NCHAR VARYING, NATIONAL VARCHAR, NATIONAL VARCHARACTER,"
    " NATIONAL CHAR VARYING, NATIONAL CHARACTER VARYING",
    "mediumtext": "LONG, LONG VARCHAR, LONG VARCHARACTER, LONG CHAR VARYING,"
    " LONG CHARACTER VARYING",
    "mediumblob": "LONG VARBINARY",
    "year": "SQL_TSI_YEAR",
}
_TYPES = {data_type.upper(): data_type for data_type in KINDS} | {
    phrase: data_type for data_type, phrases in _SYNONYMS.items() for phrase in phrases.split(", ")
}
_LONGEST_FIRST = sorted(_TYPES, key=len, reverse=True)
_SHORTHANDS = {"ASCII": "latin1", "UNICODE": "ucs2", "BYTE": "binary"}


@dataclass(frozen=True)
class DataType:
    name: str
    sizes: tuple[int, ...] = ()
    """The numbers in parentheses."""
    unsigned: bool = False
    text: Declared = field(default_factory=Declared)
    labels: tuple[Literal, ...] = ()

    @property
    def rounds(self) -> bool:
        """FLOAT(M,D) and DOUBLE(M,D) round what they are given. A Column does not record that."""
        return self.name in ("float", "double") and len(self.sizes) == 2


def read_type(reader: Reader) -> DataType:
    session = reader.session
    phrase = reader.expect(*_LONGEST_FIRST)
    name = _TYPES[phrase]
    if phrase == "REAL" and Mode.REAL_AS_FLOAT in session.mode:
        name = "float"
    if session.mode & (Mode.ORACLE | Mode.MAXDB):
        raise Unreadable  # These modes of MariaDB give types other meanings.
    if name == "json" and session.server.mariadb:
        return DataType("longtext", text=Declared(collation="utf8mb4_bin"))
    if KINDS[name] is Kind.GEOMETRY and name.endswith("collection"):
        name = "geometrycollection" if session.server.mariadb else "geomcollection"

    inside = reader.group().items() if reader.at("(") else []
    if name in ("enum", "set"):
        found = DataType(name, labels=tuple(map(read_literal, inside)))
    else:
        found = DataType(name, tuple(item.integer() for item in inside), phrase == "SERIAL")
    for item in inside:
        item.end()
    while word := reader.take("SIGNED", "UNSIGNED", "ZEROFILL"):
        found = replace(found, unsigned=found.unsigned or word != "SIGNED")
    national = phrase.startswith(("NATIONAL", "NCHAR", "NVARCHAR"))
    return replace(found, text=_read_charset(reader, Declared("utf8mb3" if national else "")))


def _read_charset(reader: Reader, text: Declared) -> Declared:
    while True:
        if reader.take("BINARY"):
            text = replace(text, binary=True)
        elif reader.take("CHARACTER SET", "CHAR SET", "CHARSET"):
            text = replace(text, charset=reader.setting())
        elif word := reader.take(*_SHORTHANDS):
            text = replace(text, charset=_SHORTHANDS[word])
        else:
            return text


def typed(column: Column, declared: DataType, inherited: str, session: Session) -> Column:
    """The column with this type, in a table whose default collation is `inherited`."""
    column = replace(column, data_type=declared.name)
    first, second = (*declared.sizes, None, None)[:2]
    match column.kind:
        case Kind.INTEGER:
            return replace(column, unsigned=declared.unsigned)
        case Kind.DECIMAL if first != 0:
            return replace(column, length=first or 10, scale=second or 0)
        case Kind.BIT if first != 0:
            return replace(column, length=first or 1)
        case Kind.FLOAT if first and second is None:
            return replace(column, data_type="double" if first > 24 else "float")
        case Kind.DATETIME | Kind.TIMESTAMP | Kind.TIME:
            return replace(column, scale=first or 0)
        case Kind.BYTES:
            return _sized(column, first, 1)
        case Kind.TEXT:
            column = replace(column, collation=declared.text.resolve(inherited, session))
            size = width(column.charset, session.server)
            return _sized(_as_bytes(column) if column.charset == "binary" else column, first, size)
        case Kind.ENUM | Kind.SET:
            column = replace(column, collation=declared.text.resolve(inherited, session))
            labels = tuple(_label(label, column.charset, session) for label in declared.labels)
            return replace(column, labels=labels)
        case Kind.DECIMAL | Kind.BIT:
            raise Unreadable
        case Kind.YEAR if first not in (None, 4):
            raise Unreadable
    return column


def _as_bytes(column: Column) -> Column:
    data_type = column.data_type.replace("char", "binary").replace("text", "blob")
    return replace(column, data_type=data_type, collation="")


def _sized(column: Column, length: int | None, character_bytes: int) -> Column:
    if column.data_type.endswith(("char", "binary")):
        length = 1 if length is None else length
        if length * character_bytes > _LONGEST_VARCHAR:
            raise Unreadable  # Outside strict mode it silently becomes a TEXT or BLOB.
        return replace(column, length=length)
    if length is None:
        return column
    for prefix, capacity in LARGE_BYTES.items():
        if 0 < length * character_bytes <= capacity:
            return replace(column, data_type=prefix + column.data_type)
    raise Unreadable


def _label(label: Literal, charset: str, session: Session) -> str:
    if charset == "binary":
        raise Unreadable
    if isinstance(label, Bits):
        label = Text(label.data, "binary", "binary")
    # Sent as UTF-16, a label can keep its zero bytes.
    if not isinstance(label, Text) or label.via in WIDE:
        raise Unreadable
    return label.characters(charset, session.server).rstrip(" ")
