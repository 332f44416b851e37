"""What each MySQL type must become, and how to read it from both sides without loss."""

import re
import struct
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

_EPOCH = datetime(1970, 1, 1)
_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 32, "int": 32, "bigint": 64}
_BYTES = {"binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"}
_TEXT = {"char", "varchar", "tinytext", "text", "mediumtext", "longtext", "json"}
_MARIADB_TEXT = {"uuid", "inet4", "inet6"}
_FIXED_WIDTHS = {"ucs2": 2, "utf32": 4}
_SHAPES = re.compile(r"geom.*|(multi)?(point|linestring|polygon)")


class Column(NamedTuple):
    """As information_schema describes it."""

    name: str
    family: str
    full_type: str
    nullable: bool
    charset: str | None
    precision: int | None
    scale: int | None


class Reading(NamedTuple):
    """A type in the view, and for each side an SQL template and a parser for its result."""

    type: str
    in_mysql: str
    from_mysql: Callable
    in_clickhouse: str
    from_clickhouse: Callable


def reading_of(column: Column) -> Reading:
    if column.family == "vector":
        # ClickHouse has no Nullable(Array). MySQL has no empty vector, so that stands for NULL.
        packed = "arrayStringConcat(arrayMap(x -> hex(reinterpretAsFixedString(x)), {}))"
        return Reading("Array(Float32)", "COALESCE(HEX({}), '')", str, packed, str)
    reading = _not_null(column)
    type_ = f"Nullable({reading.type})" if column.nullable else reading.type
    labelled = column.family in ("enum", "set")
    return reading._replace(type=f"LowCardinality({type_})" if labelled else type_)


def _not_null(column):
    family, scale = column.family, column.scale
    if family in _INTEGER_BITS:
        sign = "U" if "unsigned" in column.full_type else ""
        return _integer(f"{sign}Int{_INTEGER_BITS[family]}")
    if family == "year":
        return _integer("UInt16")
    if family == "bit":
        return _integer(f"UInt{min(n for n in (8, 16, 32, 64) if n >= column.precision)}")
    if family == "decimal":
        type_ = f"Decimal({column.precision}, {scale})"
        return Reading(type_, "{}", Decimal, "toString({})", Decimal)
    if family in ("float", "double"):
        # MySQL prints six digits of a FLOAT but all of a DOUBLE. As hex, -0.0 is not 0.0.
        type_ = "Float32" if family == "float" else "Float64"
        bits = "toString(reinterpretAsUInt64(toFloat64({})))"
        return Reading(type_, "CAST({} AS DOUBLE)", float.hex, bits, _float_from_bits)
    if family == "date":
        return Reading("Date32", "CONCAT({})", _moment, "toInt32({})", _after_epoch("days"))
    if family in ("datetime", "timestamp"):
        type_ = f"DateTime64({scale}, 'UTC')"
        count = "toString(toUnixTimestamp64Micro({}))"
        return Reading(type_, "CONCAT({})", _moment, count, _after_epoch("microseconds"))
    if family == "time":
        return Reading(f"Time64({scale})", "CONCAT({})", _duration, "toString({})", _duration)
    if _SHAPES.fullmatch(family):
        return _string("SUBSTRING({}, 5)")  # MySQL puts the SRID before the WKB.
    if family in _BYTES or column.charset == "binary":
        return _string("CAST({} AS BINARY)")
    if width := _FIXED_WIDTHS.get(column.charset):
        return _string("CAST({} AS BINARY)")._replace(from_mysql=_from_code_points(width))
    if family in _TEXT | _MARIADB_TEXT | {"enum", "set"}:
        return _string("CAST(CAST({} AS CHAR CHARACTER SET utf8mb4) AS BINARY)")
    raise NotImplementedError(f"the contract has no {column.full_type}")


def _integer(type_):
    return Reading(type_, "{} + 0", int, "toString({})", int)


def _string(in_mysql):
    return Reading("String", in_mysql, bytes, "hex(toString({}))", bytes.fromhex)


def _from_code_points(width):
    """These may hold a surrogate, which is shown as ?. MySQL converts such a value to NULL."""

    def utf8(data):
        points = (int.from_bytes(data[at : at + width]) for at in range(0, len(data), width))
        return "".join(map(chr, points)).encode(errors="replace")

    return utf8


def _float_from_bits(digits):
    return struct.unpack("<d", struct.pack("<Q", int(digits)))[0].hex()


def _moment(text):
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return datetime(1, 1, 1)


def _after_epoch(unit):
    return lambda count: _EPOCH + timedelta(**{unit: int(count)})


def _duration(text):
    sign, hours, minutes, seconds = re.fullmatch(r"(-?)(\d+):(\d+):([\d.]+)", text).groups()
    microseconds = int(Decimal(seconds) * 1_000_000)
    length = timedelta(hours=int(hours), minutes=int(minutes), microseconds=microseconds)
    return -length if sign else length
