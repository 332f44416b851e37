"""Hypothesis strategies for MySQL column types and their values, heavy on edges.

Values are SQL expressions. They are meant for a lenient sql_mode, in which MySQL makes what it
can of each; what it stored is the truth that the tests compare with.
"""

import json
import struct
from typing import NamedTuple

from hypothesis import strategies as st

CHARSETS = """
    utf8mb4 latin1 utf8mb3 ascii utf16 utf16le utf32 ucs2 big5 gb2312 gbk gb18030 sjis cp932 ujis
    eucjpms euckr armscii8 cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 dec8 geostd8 greek hebrew
    hp8 keybcs2 koi8r koi8u latin2 latin5 latin7 macce macroman swe7 tis620
""".split()  # noqa: SIM905

# Something from most scripts, and the characters on which code pages and escapers disagree.
_LETTERS = "aAzZ 09\0\t\n\r\x7f\\'\"~¥‾€œßéÅłğЖёΩאعกაԱ表ソｱ許河나①∥－〜\u2028\ufeff\uffff🦉𠀋"
_TEXTS = st.text(_LETTERS, max_size=12) | st.text(max_size=8)
_LENGTHS = st.sampled_from([1, 2, 10, 63, 64, 85, 86, 127, 128, 255])
_FRACTION_DIGITS = st.integers(0, 6)
_FRACTIONS = st.sampled_from([0, 1, 9, 100, 10_000, 500_000, 999_999]) | st.integers(0, 999_999)
_LOB_SIZES = st.sampled_from(["TINY", "", "MEDIUM", "LONG"])


class ColumnType(NamedTuple):
    sql: str
    values: st.SearchStrategy
    in_key: str | None = "{}"  # How a key names such a column. None if no key may.


def _between(low, high):
    edges = {low, low + 1, 0, 1, -1, (low + high) // 2, (low + high) // 2 + 1, high - 1, high}
    return st.sampled_from(sorted(n for n in edges if low <= n <= high)) | st.integers(low, high)


def _hex(data):
    return f"X'{data.hex()}'"


def _utf8(text):
    return f"_utf8mb4 {_hex(text.encode())}"


def _repeated(values):
    """Sometimes long enough to cross a length prefix's limit, or to be cut to fit."""
    counts = st.sampled_from([22, 64, 256, 3000])
    return values | st.builds("REPEAT({}, {})".format, values, counts)


@st.composite
def integers(draw):
    sizes = {
        "TINYINT": 8,
        "TINYINT(1)": 8,
        "SMALLINT": 16,
        "MEDIUMINT": 24,
        "INT": 32,
        "BIGINT": 64,
    }
    name, bits = draw(st.sampled_from(list(sizes.items())))
    sign = draw(st.sampled_from(["", "", " UNSIGNED", " ZEROFILL"]))
    low = 0 if sign else -(1 << bits - 1)
    return ColumnType(name + sign, _between(low, low + (1 << bits) - 1).map(str))


def years():
    return st.just(ColumnType("YEAR", (st.just(0) | _between(1901, 2155)).map(str)))


def bits():
    return _between(1, 64).map(lambda n: ColumnType(f"BIT({n})", _between(0, 2**n - 1).map(str)))


@st.composite
def decimals(draw):
    # MySQL packs nine digits to a word; ClickHouse changes width after 9, 18 and 38.
    precision = draw(st.sampled_from([1, 9, 10, 18, 19, 38, 39, 65]) | st.integers(1, 65))
    scale = draw(_between(0, min(precision, 30)))

    def literal(units):
        digits = str(abs(units)).zfill(scale + 1)
        point = len(digits) - scale
        return f"'{'-' if units < 0 else ''}{digits[:point]}.{digits[point:]}'"

    most = 10**precision - 1
    powers = st.builds(lambda s, n: s * 10**n, st.sampled_from([1, -1]), st.integers(0, precision))
    return ColumnType(
        f"DECIMAL({precision},{scale})", (_between(-most, most) | powers).map(literal)
    )


def _doubles(width=64):
    return st.floats(allow_nan=False, allow_infinity=False, width=width)


@st.composite
def floats(draw):
    kinds = [("FLOAT", 32), ("DOUBLE", 64), ("FLOAT(12,3)", 32), ("DOUBLE(20,8)", 64)]
    name, width = draw(st.sampled_from(kinds))
    return ColumnType(name, _doubles(width).map("{:.17e}".format))


def _clock(hours):
    minutes = _between(0, 59)
    return st.builds("{:02}:{:02}:{:02}.{:06}".format, hours, minutes, minutes, _FRACTIONS)


def _days():
    limits = st.sampled_from([0, 1, 1000, 1582, 1677, 1899, 1900, 1969, 1970, 2262, 2300, 9999])
    years = limits | st.integers(0, 9999)
    days = st.sampled_from([0, 28, 29, 30, 31]) | st.integers(1, 28)
    return st.builds("{:04}-{:02}-{:02}".format, years, st.integers(0, 12), days)


def dates():
    return st.just(ColumnType("DATE", (_days() | st.just("0000-00-00")).map("'{}'".format)))


def datetimes():
    values = st.builds("'{} {}'".format, _days(), _clock(_between(0, 23))) | st.just("0")
    return _FRACTION_DIGITS.map(lambda n: ColumnType(f"DATETIME({n})", values))


def timestamps():
    values = st.builds("FROM_UNIXTIME({}.{:06})".format, _between(0, 2**31 - 1), _FRACTIONS)
    return _FRACTION_DIGITS.map(lambda n: ColumnType(f"TIMESTAMP({n})", values | st.just("0")))


def times():
    values = st.builds("'{}{}'".format, st.sampled_from(["", "-"]), _clock(_between(0, 838)))
    return _FRACTION_DIGITS.map(lambda n: ColumnType(f"TIME({n})", values))


def _charsets():
    return st.sampled_from(CHARSETS[:3]) | st.sampled_from(CHARSETS)


@st.composite
def texts(draw, charsets=None):
    charset = draw(_charsets() if charsets is None else charsets)
    # Raw bytes reach the characters that Unicode text would rarely be converted to.
    raw = st.lists(st.integers(0x80, 0xFF) | st.integers(0, 0xFF), max_size=4).map(bytes).map(_hex)
    sources = _TEXTS.map(_utf8) | raw
    values = _repeated(sources.map(lambda source: f"CONVERT({source} USING {charset})"))
    collation = draw(st.sampled_from(["", f" COLLATE {charset}_bin"]))
    name, in_key = draw(_string_shapes("CHAR", "VARCHAR", "TEXT"))
    return ColumnType(f"{name} CHARACTER SET {charset}{collation}", values, in_key)


@st.composite
def binaries(draw):
    awkward = st.lists(st.sampled_from(b"\0 \xff\\'a"), max_size=4).map(bytes)
    name, in_key = draw(_string_shapes("BINARY", "VARBINARY", "BLOB"))
    return ColumnType(name, _repeated((awkward | st.binary(max_size=12)).map(_hex)), in_key)


def _string_shapes(fixed, varying, large):
    return st.one_of(
        _LENGTHS.map(lambda n: (f"{fixed}({n})", "{}")),
        _LENGTHS.map(lambda n: (f"{varying}({n})", "{}")),
        st.sampled_from([256, 1000]).map(lambda n: (f"{varying}({n})", "{}(20)")),
        _LOB_SIZES.map(lambda size: (size + large, "{}(8)")),
    )


@st.composite
def _labels(draw, counts):
    odd = ["it''s", "a\\\\b", "x)", "é", "NULL", "7", " lead", "Жук", "🦉"]
    first = draw(st.lists(st.sampled_from(odd), unique=True, max_size=4))
    count = draw(st.sampled_from(counts))
    labels = [*first, *(f"v{n}" for n in range(count))][:count]
    charset = draw(st.sampled_from(["utf8mb4", "latin1", "cp1251", "utf16", "gbk"]))
    return "({}) CHARACTER SET {}".format(",".join(f"'{x}'" for x in labels), charset), count


@st.composite
def enums(draw):
    labels, count = draw(_labels([1, 3, 8, 255, 256]))
    return ColumnType(f"ENUM{labels}", _between(0, count).map(str))


@st.composite
def sets(draw):
    labels, count = draw(_labels([1, 8, 9, 17, 25, 33, 64]))
    return ColumnType(f"SET{labels}", _between(0, 2**count - 1).map(str))


def documents():
    # Integers are stored in 16, 32 or 64 bits, and containers past 64 KB use wider offsets.
    numbers = st.sampled_from([15, 16, 31, 32, 63, 64]).flatmap(lambda n: _between(-(2**n), 2**n))
    leaves = st.none() | st.booleans() | numbers | _doubles() | _TEXTS
    trees = st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(_TEXTS, inner, max_size=4),
        max_leaves=8,
    )
    # MySQL's parser refuses doubles whose digits round past the largest one.
    parsed = trees.map(json.dumps).map(_utf8).map("IF(JSON_VALID({0}), {0}, '0')".format)
    parsed = parsed.map("CAST({} AS JSON)".format)
    typed = st.one_of(
        _doubles().map("{:.17e}".format),
        decimals().flatmap(lambda t: t.values.map(lambda v: f"CAST({v} AS {t.sql})")),
        st.dates().map("DATE '{}'".format),
        st.datetimes().map("TIMESTAMP '{}'".format),
        _clock(_between(0, 837)).map("TIME '-{}'".format),
        st.binary(max_size=70).map(_hex),
        st.just("REPEAT('x', 70000)"),
    )
    mixed = st.builds("JSON_OBJECT('a', {0}, 'b', JSON_ARRAY({1}, {0}))".format, parsed, typed)
    return st.just(ColumnType("JSON", parsed | mixed, None))


@st.composite
def geometries(draw):
    points = st.builds(struct.pack, st.just("<dd"), _doubles(), _doubles())
    shapes = {
        "POINT": points.map(lambda point: struct.pack("<BI", 1, 1) + point),
        "LINESTRING": st.lists(points, min_size=2, max_size=3).map(
            lambda line: struct.pack("<BII", 1, 2, len(line)) + b"".join(line)
        ),
    }
    shapes["GEOMETRY"] = st.one_of(*shapes.values(), st.just(struct.pack("<BII", 1, 7, 0)))
    name = draw(st.sampled_from(list(shapes)))
    srids = st.sampled_from([0, 3857])
    values = st.builds("ST_GeomFromWKB({}, {})".format, shapes[name].map(_hex), srids)
    return ColumnType(name, values, None)


def vectors():
    """From MySQL 9."""
    items = st.lists(_doubles(32), min_size=1, max_size=6)
    values = items.map(lambda item: _hex(struct.pack(f"<{len(item)}f", *item)))
    return st.just(ColumnType("VECTOR(6)", values, None))


# So that hundreds fit in one InnoDB row.
NARROW = [integers(), years(), bits(), floats(), dates(), datetimes(), timestamps(), times()]
EVERY_TYPE = [*NARROW, decimals(), texts(), binaries(), enums(), sets(), documents(), geometries()]
