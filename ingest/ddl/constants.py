"""The value that a column stores for a literal. None wherever that is not certain."""

import re
import struct
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from unicodedata import combining, normalize

from changes.schema import FIRST_DAY, INTEGER_BYTES, Column, Constant, Kind
from ingest.ddl.charsets import WIDE
from ingest.ddl.literals import Bits, Literal, Now, Null, Number, Text
from ingest.ddl.session import Session, Unreadable

NULL = Constant(None)

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_EPOCH = datetime(1970, 1, 1)
_LONGEST_TIME = (838 * 3600 + 59 * 60 + 59) * _SECOND
_LARGEST_FLOAT = 3.40282e38
_DIGITS = Context(prec=200, rounding=ROUND_HALF_UP)

_EXACT = re.compile(r"[+-]?(\d{1,65}(\.\d{0,30})?|\.\d{1,30})", re.ASCII)
_APPROXIMATE = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_AS_PRINTED = re.compile(r"(?!-0[.0]*$)-?(0|[1-9]\d{0,30})(\.\d{1,30})?", re.ASCII)
_MOMENT = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)(?:\.(\d{1,6}))?)?", re.ASCII)
_TIME = re.compile(r"(-?)(\d{1,3}):([0-5]\d):([0-5]\d)(?:\.(\d{1,6}))?", re.ASCII)


def from_literal(column: Column, literal: Literal, session: Session) -> Constant | None:
    try:
        match literal:
            case Null():
                return NULL if column.nullable else None
            case Now(scale):
                return _now(column, session) if scale == column.scale else None
            case Number(text):
                return _from_number(column, text)
            case Bits(data) if column.kind is Kind.BIT or (
                # In MariaDB, x'31' is the string '1' and 0x31 is the number 49.
                column.kind is Kind.INTEGER and (not session.server.mariadb or data < b"\2")
            ):
                return _integer(column, int.from_bytes(data)) if 0 < len(data) <= 8 else None
            case Bits(data) if column.kind in (Kind.TEXT, Kind.BYTES):
                return from_literal(column, Text(data, "binary", "binary"), session)
            case Text() if column.kind is Kind.BYTES:
                return from_bytes(column, literal.raw())
            # Parsers of numbers count bytes: '0000' in UTF-16 is the year 2000.
            case Text() if column.collation or literal.via not in WIDE:
                text = literal.characters(column.charset or "ascii", session.server)
                return from_text(column, text, session.utc_offset)
    except Unreadable:
        pass
    return None


def from_text(column: Column, text: str, utc_offset: int | None = 0) -> Constant | None:
    """For a string that the column's character set holds. The offset is for TIMESTAMP."""
    match column.kind:
        case Kind.INTEGER if _EXACT.fullmatch(text):
            return _integer(column, int(_DIGITS.to_integral_value(Decimal(text))))
        case Kind.DECIMAL if _EXACT.fullmatch(text):
            return _decimal(column, Decimal(text))
        case Kind.FLOAT | Kind.DOUBLE if _APPROXIMATE.fullmatch(text):
            return _float(column, float(text))
        case Kind.YEAR if re.fullmatch(r"[0-9]{4}", text):
            return Constant(int(text)) if text == "0000" or 1901 <= int(text) <= 2155 else None
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP:
            return _moment(column, text, utc_offset)
        case Kind.TIME:
            return _time(column, text)
        case Kind.TEXT if column.data_type in ("char", "varchar"):
            text = text.rstrip(" ") if column.data_type == "char" else text
            return Constant(text.encode()) if len(text) <= column.length else None
        case Kind.TEXT:
            # The smallest TEXT holds 255 bytes, and a character takes up to four.
            return Constant(text.encode()) if len(text) < 64 else None
        case Kind.ENUM if text in column.labels and labels_differ(column):
            return Constant(text.encode())
        case Kind.SET if "" not in column.labels and labels_differ(column):
            chosen = set(text.split(",")) if text else set()
            if chosen <= set(column.labels):
                return Constant(",".join(x for x in column.labels if x in chosen).encode())
    return None


def from_bytes(column: Column, data: bytes) -> Constant | None:
    """For BINARY, VARBINARY and BLOB."""
    if len(data) > (column.length if column.data_type.endswith("binary") else 255):
        return None
    return Constant(data.ljust(column.length, b"\0") if column.data_type == "binary" else data)


def implicit(column: Column) -> Constant | None:
    """What a column holds that was given no value and has no DEFAULT."""
    if column.nullable:
        return NULL
    match column.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT | Kind.TIME:
            return Constant(0)
        case Kind.DECIMAL | Kind.FLOAT | Kind.DOUBLE:
            return from_text(column, "0")
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP:
            return from_text(column, "0000-00-00")
        case Kind.TEXT | Kind.SET:
            return Constant(b"")
        case Kind.BYTES:
            return from_bytes(column, b"")
        case Kind.ENUM:
            return Constant(column.labels[0].encode())
        case Kind.JSON:
            return Constant(b"null")
    return None


def rescaled(constant: Constant, column: Column) -> Constant:
    """The same value in a column that has more digits after the point."""
    if isinstance(constant.value, str):
        return Constant(f"{Decimal(constant.value):.{column.scale}f}")
    if constant.exact and column.kind in (Kind.DATETIME, Kind.TIMESTAMP) and column.scale:
        whole, _, fraction = constant.exact.partition(b".")
        return constant._replace(exact=whole + b"." + fraction.ljust(column.scale, b"0"))
    return constant


def labels_differ(column: Column) -> bool:
    """Outside strict mode labels may be equal under the collation, and then the first is taken."""
    if column.collation.endswith("_bin"):
        return len(set(column.labels)) == len(column.labels)
    plain = {
        "".join(c for c in normalize("NFKD", label.casefold()) if not combining(c))
        for label in column.labels
    }
    return len(plain) == len(column.labels)


def _from_number(column: Column, text: str) -> Constant | None:
    match column.kind:
        case Kind.INTEGER | Kind.DECIMAL | Kind.FLOAT | Kind.DOUBLE:
            return from_text(column, text)
        case Kind.BIT if text.isdigit() and len(text) <= 20:
            return _integer(column, int(text))
        case Kind.YEAR:
            return from_text(column, "0000" if text == "0" else text)
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP if text == "0":
            return from_text(column, "0000-00-00")
        case Kind.TIME if text == "0":
            return Constant(0)
        case Kind.TEXT if _AS_PRINTED.fullmatch(text):
            return from_text(column, text)
        case Kind.BYTES if _AS_PRINTED.fullmatch(text):
            return from_bytes(column, text.encode())
    return None


def integer_range(column: Column) -> range:
    if column.kind is Kind.BIT:
        return range(1 << column.length)
    count = 1 << 8 * INTEGER_BYTES[column.data_type]
    return range(count) if column.unsigned else range(-count // 2, count // 2)


def _integer(column: Column, number: int) -> Constant | None:
    return Constant(number) if number in integer_range(column) else None


def _decimal(column: Column, number: Decimal) -> Constant | None:
    rounded = _DIGITS.quantize(number, Decimal(1).scaleb(-column.scale))
    if rounded.copy_abs() >= 10 ** (column.length - column.scale):
        return None
    return Constant(f"{rounded or rounded.copy_abs():f}")


def _float(column: Column, number: float) -> Constant | None:
    # Whether a zero keeps its sign depends on how it is written.
    if str(number) == "-0.0" or abs(number) > _LARGEST_FLOAT:
        return None
    if column.kind is Kind.DOUBLE:
        return Constant(number)
    # Each ALTER TABLE prints the default of a FLOAT with six digits and reads it back.
    single = _single(number)
    return Constant(single) if single == _single(float(f"{single:.6g}")) else None


def _single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _moment(column: Column, text: str, utc_offset: int | None) -> Constant | None:
    found = _MOMENT.fullmatch(text)
    if not found or len((found[7] or "").rstrip("0")) > column.scale:
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    micros = int((found[7] or "").ljust(6, "0"))
    if not any((year, month, day, hour, minute, second, micros)):
        if column.kind is Kind.DATE:
            return Constant(FIRST_DAY, b"0000-00-00")
        return rescaled(Constant(FIRST_DAY * _DAY, b"0000-00-00 00:00:00"), column)
    try:
        since = datetime(year, month, day, hour, minute, second, micros) - _EPOCH
    except ValueError:
        return None
    if column.kind is Kind.DATE:
        return Constant(since.days)
    value = since // timedelta(microseconds=1)
    if column.kind is Kind.DATETIME:
        return Constant(value)
    if utc_offset is None:
        return None
    value -= utc_offset * _SECOND
    return Constant(value) if _SECOND <= value < _SECOND << 31 else None


def _time(column: Column, text: str) -> Constant | None:
    found = _TIME.fullmatch(text)
    if not found or len((found[5] or "").rstrip("0")) > column.scale:
        return None
    seconds = 3600 * int(found[2]) + 60 * int(found[3]) + int(found[4])
    value = seconds * _SECOND + int((found[5] or "").ljust(6, "0"))
    return Constant(-value if found[1] else value) if value <= _LONGEST_TIME else None


def _now(column: Column, session: Session) -> Constant | None:
    offset = {Kind.TIMESTAMP: 0, Kind.DATETIME: session.utc_offset}.get(column.kind)
    micros = session.microseconds if column.scale else 0
    if offset is None or micros is None:
        return None
    return Constant(
        (session.timestamp + offset) * _SECOND + micros - micros % 10 ** (6 - column.scale)
    )
