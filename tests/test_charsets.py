import itertools
import random

import pytest

from ingest.charsets import Charsets, may_lose_bytes
from ingest.kernels.core import Malformed
from tests.support.cells import cells_of, values_of

SINGLE_BYTE = [
    "armscii8", "ascii", "cp1250", "cp1251", "cp1256", "cp1257", "cp850", "cp852", "cp866", "dec8",
    "geostd8", "greek", "hebrew", "hp8", "keybcs2", "koi8r", "koi8u", "latin1", "latin2", "latin5",
    "latin7", "macce", "macroman", "swe7", "tis620",
]  # fmt: skip
MULTI_BYTE = ["big5", "cp932", "eucjpms", "euckr", "gb18030", "gb2312", "gbk", "sjis", "ujis"]
UNICODE = {
    "ucs2": "utf-16-be", "utf16": "utf-16-be", "utf16le": "utf-16-le", "utf32": "utf-32-be",
    "utf8mb3": "utf-8", "utf8mb4": "utf-8",
}  # fmt: skip


@pytest.fixture(scope="module")
def charsets(mysql):
    return Charsets(mysql.rows)


def candidates(name):
    """Every code of the character set (a sample beyond U+FFFF), among many that are not."""
    if name in UNICODE:
        points = [
            *range(0xD800),
            *range(0xE000, 0x10000),
            *range(0x10000, 0x110000, 1023),
            0x10FFFF,
        ]
        return [
            chr(point).encode(UNICODE[name])
            for point in points
            if name != "ucs2" or point < 0x10000
        ]
    every, high, digits = range(0x100), range(0x80, 0x100), b"0123456789"
    shapes = [[every]]
    if name in MULTI_BYTE:
        shapes.append([high, range(0x30, 0x100)])
    if name in ("ujis", "eucjpms"):
        shapes.append([[0x8F], high, high])
    if name == "gb18030":
        shapes.append([b"\x81\x82\x83\x84\x85\x8f\x90\xe3\xfe", digits, high, digits])
    return [bytes(code) for shape in shapes for code in itertools.product(*shape)]


def converted(mysql, name, values):
    """Each value that is well formed, with its UTF-8 and what that converts back to."""
    listed = "[" + ",".join(f'"{value.hex()}"' for value in values) + "]"
    text = f"CONVERT(UNHEX(x) USING {name})"
    utf8 = f"CONVERT({text} USING utf8mb4)"
    return mysql.rows(
        f"SELECT UNHEX(x), CAST({utf8} AS BINARY), CAST(CONVERT({utf8} USING {name}) AS BINARY)"
        f" FROM JSON_TABLE('{listed}', '$[*]' COLUMNS (x VARCHAR(400) PATH '$')) AS t"
        # CONVERT lets eucjpms end inside a code, which a column does not.
        f" WHERE {utf8} IS NOT NULL AND CONVERT(UNHEX(CONCAT(x, '00000000')) USING {name}) "
        "IS NOT NULL"
    )


def decoded(charsets, name, values):
    utf8, exact = charsets.decoder(name)(cells_of(values))
    return values_of(utf8), exact and values_of(exact)


def test_no_character_set_is_left_out(mysql):
    names = {name for name, *_ in mysql.rows("SHOW CHARACTER SET")}
    assert names == {*SINGLE_BYTE, *MULTI_BYTE, *UNICODE, "binary"}


@pytest.mark.parametrize("name", [*SINGLE_BYTE, *MULTI_BYTE, *UNICODE])
def test_converts_as_mysql_does(mysql, charsets, name):
    chance = random.Random(name)
    rows = converted(mysql, name, candidates(name))
    codes = [code for code, _, _ in rows]
    mixed = [*chance.choices(codes, k=400), *codes[:128], *[b"".join(codes[65:77])] * 50]
    texts = [b"".join(chance.choices(mixed, k=chance.randrange(5))) for _ in range(1000)]
    rows += converted(mysql, name, texts)
    originals = [original for original, _, _ in rows]
    assert len(originals) == len(codes) + len(texts)

    utf8, exact = decoded(charsets, name, originals)

    assert utf8 == [expected for _, expected, _ in rows]
    assert exact is None or may_lose_bytes(name)
    exact = exact or [b""] * len(rows)
    assert len(set(zip(utf8, exact, strict=True))) == len(set(originals))
    for (original, text, back), kept in zip(rows, exact, strict=True):
        if name != "sjis" or b"\\" not in text:
            assert kept == (b"" if back == original else original)


@pytest.mark.parametrize(
    ("name", "value", "utf8"),
    [
        ("ascii", b"a\xffb", b"a?b"),
        ("sjis", b"\x81\x5f", b"\\"),
        ("gbk", b"a\x81", b"a?"),
        ("gbk", b"\x81 a", b"? a"),
        ("ujis", b"\x8f\xb0", b"??"),
        ("gb18030", b"\x81\x30\x81", b"?0?"),
        ("ucs2", b"\xd8\x3d\xde\x00", b"??"),
        ("utf32", b"\x00\x11\x00\x00", b"?"),
    ],
)
def test_keeps_the_bytes_that_utf8_cannot_tell(charsets, name, value, utf8):
    assert decoded(charsets, name, [None, b"", value]) == ([b"", b"", utf8], [b"", b"", value])


@pytest.mark.parametrize("name", ["ascii", "latin1", "sjis", "gb18030", "utf8mb4", "binary"])
def test_ascii_needs_no_second_copy(charsets, name):
    plain = bytes(range(128))
    assert decoded(charsets, name, [plain, None]) == ([plain, b""], None)
    assert decoded(charsets, name, []) == ([], None)


@pytest.mark.parametrize("name", ["cp1251", "sjis", "ujis", "gb18030"])
def test_random_bytes_give_valid_utf8_and_stay_distinct(charsets, name):
    chance = random.Random(name)
    values = list(dict.fromkeys(chance.randbytes(chance.randrange(12)) for _ in range(5000)))
    utf8, exact = decoded(charsets, name, values)
    assert len(set(zip(map(bytes.decode, utf8), exact, strict=True))) == len(values)


@pytest.mark.parametrize(
    ("name", "value"),
    [("ucs2", b"a"), ("utf32", b"\0\0"), ("utf16", b"\xd8\x00"), ("utf16le", b"\x00\xdca\x00")],
)
def test_refuses_broken_code_units(charsets, name, value):
    with pytest.raises(Malformed):
        decoded(charsets, name, [value])


@pytest.mark.parametrize("name", ["klingon", "latin1' OR '1"])
def test_refuses_an_unknown_name(charsets, name):
    with pytest.raises(Malformed, match="unknown"):
        charsets.decoder(name)


def test_refuses_a_table_in_which_a_code_would_hide_others(mysql):
    def run(sql):
        rows = mysql.rows(sql)
        return [*rows, (b"\x81", b"?", b"?")] if "CONVERT" in sql else rows

    with pytest.raises(Malformed, match="begins with"):
        Charsets(run).decoder("gbk")


@pytest.mark.parametrize("sql_mode", ["", "ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES"])
def test_learns_once_and_whatever_the_settings(mysql, charsets, sql_mode):
    with mysql.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SET sql_mode = %s, sql_select_limit = 0", [sql_mode])
        cursor.execute("START TRANSACTION READ ONLY")
        learned = Charsets(lambda sql: (cursor.execute(sql), cursor.fetchall())[1])
        learned.decoder("ujis")
    assert decoded(learned, "ujis", candidates("ujis")) == decoded(
        charsets, "ujis", candidates("ujis")
    )
