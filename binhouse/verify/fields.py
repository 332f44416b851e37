"""For each type: what its column in the view must be, and SQL that spells a value as the same
bytes in MySQL and in ClickHouse. No two values of a column have the same spelling."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from binhouse.verify.tables import SourceColumn
from changes.schema import INTEGER_BYTES, UNICODE, Kind

# SQL has no way to get at the bits of a float, but a point holds them, after an SRID and a type.
_POINT_HEAD = "000000000101000000"


def _as_text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def _as_hex(value: bytes) -> str:
    return f"0x{value.hex()}"


def _as_float(value: bytes) -> str:
    return repr(struct.unpack_from("<d", value, len(_POINT_HEAD) // 2)[0])


def _as_vector(value: bytes) -> str:
    return str([item for (item,) in struct.iter_unpack("<f", value)])


@dataclass(frozen=True)
class Field:
    """One thing to compare in each row: a column's value, or what its type cannot hold."""

    name: str
    column: SourceColumn
    in_mysql: str
    in_clickhouse: str
    is_string: bool = False
    nullable: bool = False
    show: Callable[[bytes], str] = _as_text

    @property
    def is_companion(self) -> bool:
        return self.name != self.column.name


def view_type(column: SourceColumn, has_time: bool) -> str:
    if column.kind is Kind.VECTOR:
        return "Array(Float32)"
    plain = _plain_type(column, has_time)
    whole = f"Nullable({plain})" if column.nullable else plain
    return f"LowCardinality({whole})" if column.kind in (Kind.ENUM, Kind.SET) else whole


def _plain_type(column: SourceColumn, has_time: bool) -> str:
    match column.kind:
        case Kind.INTEGER:
            bits = 8 * INTEGER_BYTES[column.data_type]
            return _integer_type(bits, unsigned="unsigned" in column.full_type)
        case Kind.YEAR:
            return "UInt16"
        case Kind.BIT:
            return _integer_type(column.digits or 1, unsigned=True)
        case Kind.DECIMAL:
            return f"Decimal({column.digits}, {column.scale})"
        case Kind.FLOAT:
            return "Float32"
        case Kind.DOUBLE:
            return "Float64"
        case Kind.DATE:
            return "Date32"
        case Kind.DATETIME | Kind.TIMESTAMP:
            return f"DateTime64({column.scale}, 'UTC')"
        case Kind.TIME:
            return f"Time64({column.scale})" if has_time else f"Decimal(13, {column.scale})"
        case _:
            return "String"


def _integer_type(bits: int, unsigned: bool) -> str:
    return f"{'U' * unsigned}Int{min(width for width in (8, 16, 32, 64) if width >= bits)}"


def fields_of(
    column: SourceColumn, source: str, value: str, exact: str | None, type_: str
) -> list[Field]:
    """`source` is the column in MySQL's SQL; `value` and its companion `exact`, in ClickHouse's."""

    def plain(in_mysql: str, in_clickhouse: str = f"toString({value})") -> Field:
        return Field(column.name, column, in_mysql, in_clickhouse, nullable=column.nullable)

    def string(
        in_mysql: str, in_clickhouse: str = value, show: Callable[[bytes], str] = _as_text
    ) -> Field:
        return Field(column.name, column, in_mysql, in_clickhouse, True, column.nullable, show)

    def companion(in_mysql: str, show: Callable[[bytes], str] = _as_text) -> list[Field]:
        name, never_null = f"{column.name}_exact", f"IFNULL({in_mysql}, '')"
        return [Field(name, column, never_null, exact, True, show=show)] if exact else []

    number = f"{source} + 0" if "zerofill" in column.full_type else source
    converted = column.charset not in (*UNICODE, "binary")
    utf8 = f"CONVERT({source} USING utf8mb4)" if converted else source
    match column.kind:
        case Kind.INTEGER:
            return [plain(number)]
        case Kind.YEAR | Kind.BIT:
            return [plain(f"CAST({source} AS UNSIGNED)")]
        case Kind.DECIMAL:
            return [plain(number, f"toDecimalString({value}, {column.scale})")]
        case Kind.FLOAT | Kind.DOUBLE:
            bits = f"reinterpretAsFixedString(toFloat64({value}))"
            point = f"concat(unhex('{_POINT_HEAD}'), {bits}, unhex('{'00' * 8}'))"
            return [replace(plain(f"POINT({source}, 0)", point), show=_as_float)]
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP:
            return [plain(source, _moment(value, exact))]
        case Kind.TIME if "Decimal" in type_:
            return [plain(source, _seconds_as_time(value, column.scale or 0))]
        case Kind.TIME:
            return [plain(source)]
        case Kind.BYTES:
            return [string(source, show=_as_hex)]
        case Kind.TEXT:
            original = _bytes_unless_kept(column, source, utf8)
            if exact and column.charset == "ucs2":
                # MySQL cannot convert a lone surrogate, so only the bytes tell such values apart.
                utf8, value = (
                    f"IF({original} IS NULL, {utf8}, '')",
                    f"if({exact} = '', {value}, '')",
                )
            return [string(utf8, value), *companion(original, _as_hex)]
        case Kind.ENUM:
            return [string(utf8), *companion(f"IF({source} + 0 = 0, '0', '')")]
        case Kind.SET:
            members = f"CAST({source} AS UNSIGNED)"
            unclear = f"{members} >> {column.labels.index('')} & 1" if "" in column.labels else "0"
            return [string(utf8), *companion(f"IF({unclear}, {members}, '')")]
        case Kind.GEOMETRY:
            srid = f"CONV(HEX(REVERSE(SUBSTRING({source}, 1, 4))), 16, 10)"
            shape = string(f"SUBSTRING({source}, 5)", show=_as_hex)
            return [shape, *companion(f"NULLIF({srid}, '0')")]
        case Kind.VECTOR:
            items = f"arrayStringConcat(arrayMap(x -> hex(reinterpretAsFixedString(x)), {value}))"
            return [string(f"UNHEX(HEX({source}))", f"nullIf(unhex({items}), '')", _as_vector)]
        case _:
            return [string(utf8)]


def _moment(value: str, exact: str | None) -> str:
    """The companion counts in place of the value only where it has to, and the value is a filler.

    Anywhere else it spoils the spelling.
    """
    text = f"toString({value})"
    if exact is None:
        return text
    day = f"left({exact}, 10)"
    possible = f"ifNull(toString(toDate32OrNull({day})) = {day}, 0) AND {day} >= '0001'"
    # An older server has only the years 1900 to 2299, and shows the nearest day that it has.
    is_filler = (
        f"CASE left({text}, 10) WHEN '0001-01-01' THEN NOT ({possible})"
        f" WHEN '1900-01-01' THEN {day} < '1900' OR NOT ({possible})"
        f" WHEN '2299-12-31' THEN {day} >= '2300' ELSE 0 END"
    )
    kept = f"if({is_filler}, {exact}, concat({text}, ' or ', {exact}))"
    return f"if({exact} = '', {text}, {kept})"


def _seconds_as_time(value: str, scale: int) -> str:
    whole = f"toUInt32(abs({value}))"
    hours = f"if({whole} < 36000, '0', ''), toString(intDiv({whole}, 3600))"
    rest = f"formatDateTime(toDateTime({whole}, 'UTC'), ':%i:%S')"
    fraction = f"right(toDecimalString({value}, {scale}), {scale + 1})" if scale else "''"
    return f"concat(if({value} < 0, '-', ''), {hours}, {rest}, {fraction})"


def _bytes_unless_kept(column: SourceColumn, source: str, utf8: str) -> str:
    back = f"CONVERT({utf8} USING {column.charset})"
    if column.charset == "sjis":  # Its backslash comes back as a two-byte code, yet counts as kept.
        back = f"REPLACE({back}, _sjis X'815F', _sjis X'5C')"
    original = f"CONVERT({source} USING binary)"
    return f"IF(CONVERT({back} USING binary) = {original}, NULL, {original})"


def mysql_literal(column: SourceColumn, spelling: bytes) -> str | None:
    """A value that MySQL's index is sure to find if it is there. None if there is no such literal.

    The spelling may be one that ClickHouse gave, and so may be anything.
    """
    if column.kind is Kind.BYTES:
        return f"X'{spelling.hex()}'"
    text = _as_text(spelling)
    match column.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.DECIMAL if re.fullmatch(r"-?\d+(\.\d+)?", text):
            return text
        case Kind.TIME if re.fullmatch(r"-?([0-7]?\d\d|8[0-2]\d|83[0-7])(:\d\d){2}(\.\d+)?", text):
            return f"'{text}'"
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP if re.fullmatch(r"[\d :.-]+", text):
            with suppress(ValueError):
                datetime.fromisoformat(text)
                return f"'{text}'"
        case Kind.IDENTIFIER if re.fullmatch(r"[\da-f:.-]+", text):
            return f"'{text}'"
        case Kind.ENUM if re.fullmatch(r"[\w -]+", text) and column.labels.count(text) == 1:
            return str(column.labels.index(text) + 1)
        case Kind.TEXT if text.encode() == spelling and _converts_back(column, text):
            utf8 = f"_utf8mb4 X'{spelling.hex()}'"
            return f"CONVERT({utf8} USING {column.charset}) COLLATE {column.collation}"
    return None


def _converts_back(column: SourceColumn, text: str) -> bool:
    return column.charset in (*UNICODE, "latin1") or bool(re.fullmatch(r"[\w .@/:-]*", text, re.A))
