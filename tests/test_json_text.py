import json
import math
import random
import struct

import pytest

from ingest.kernels.core import Malformed
from ingest.kernels.json_text import json_text
from tests.support.cells import BinlogTail, cells_of, damaged, values_of
from tests.support.json_documents import random_container, random_document, random_double

EDGES = [sign << bits for bits in (15, 16, 31, 32, 63) for sign in (1, -1)]
EDGES += [1 << 64, *(10**digits for digits in range(20))]
INTEGERS = [edge + step for edge in EDGES for step in (-1, 0)]

SQL_VALUES = [
    "1.50", "0.00", "-0.001", "CAST(0 AS DECIMAL(5,0))", "CAST(-0.001 AS DECIMAL(3,2))",
    "-1000000000.000000001", "CAST(7 AS DECIMAL(65,30))", "9" * 65, f"-{'9' * 35}.{'9' * 30}",
    "1 / 3", "1.5 * -0.0", "CAST(7 AS UNSIGNED)", "CAST(40000 AS UNSIGNED)",
    "CAST(4000000000 AS UNSIGNED)", "DATE '2024-02-29'", "DATE '0001-01-01'",
    "CAST('0000-00-00' AS DATE)", "TIMESTAMP '9999-12-31 23:59:59.999999'",
    "TIMESTAMP '2020-01-02 03:04:05'", "TIME '00:00:00'", "TIME '-00:00:00.5'", "TIME '25:01:02'",
    "CAST('-0' AS DECIMAL)", "CAST('-0.00' AS DECIMAL(3,2))", "TRUNCATE(-0.4, 0)", "-1.0 % 1",
    "TIME '838:59:59'", "TIME '-838:59:59'", "b'101'", "POINT(1, 2.5)",
    *(f"x'{bytes(i * 7 % 256 for i in range(size)).hex()}'" for size in (0, 1, 2, 3, 57, 58, 300)),
]  # fmt: skip


class Table:
    def __init__(self, cursor):
        self.cursor = cursor
        cursor.execute("SET sql_mode = ''")
        cursor.execute("CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, v JSON NOT NULL)")
        self._binlog = BinlogTail(cursor)

    def insert(self, documents):
        texts = [[json.dumps(document)] for document in documents]
        self.cursor.executemany("INSERT INTO t (v) VALUES (%s)", texts)

    def check(self):
        """Every row was logged once since the last check, and prints as MySQL prints it."""
        logged = [value for value, _ in self._binlog.read()]
        self.cursor.execute("SELECT CAST(v AS CHAR) FROM t ORDER BY id")
        assert logged
        assert printed(logged) == [text.encode() for (text,) in self.cursor]
        return logged


@pytest.fixture
def table(mysql, database):
    with mysql.connect(database) as connection, connection.cursor() as cursor:
        yield Table(cursor)


def printed(values):
    return values_of(json_text(cells_of(values)))


def test_random_documents(table):
    chance = random.Random(1)
    table.insert(random_document(chance) for _ in range(3000))
    table.check()


def test_integers_in_small_and_large_containers(table):
    filler = "x" * 70_000
    members = {str(number): number for number in INTEGERS} | {"t": True, "f": False, "n": None}
    table.insert([*INTEGERS, INTEGERS, [*INTEGERS, members, filler], members | {"big": [filler]}])
    assert {value[0] for value in table.check()} >= {1, 2, 3}


def test_doubles(table):
    chance = random.Random(2)
    round_ones = [float(f"1e{exponent}") for exponent in range(-323, 309)]
    round_ones += [2.0**exponent for exponent in range(-1074, 1024)]
    neighbours = [math.nextafter(value, to) for value in round_ones for to in (0, math.inf)]
    random_ones = [random_double(chance) for _ in range(50_000)]
    table.insert([0.0, -0.0, 1234567890123456.5, round_ones, neighbours, random_ones])
    table.check()


def test_every_escape_at_every_alignment(table):
    table.insert(
        "é" * (pad % 2) + "x" * pad + chr(code) for code in range(0x100) for pad in range(10)
    )
    table.insert(["\0" * 20_000, {"k" * 65_535: "\1" * 200}, "\0"])
    table.check()


def test_deepest_document(table):
    table.insert([json.loads('[{"a":' * 49 + "[[]]" + "}]" * 49)])
    table.check()


def test_sql_values(table):
    rows = [f"(CAST({value} AS JSON))" for value in SQL_VALUES]
    rows.append(f"(JSON_ARRAY({', 1e300, '.join(SQL_VALUES)}))")
    table.cursor.execute(f"INSERT INTO t (v) VALUES {', '.join(rows)}")
    table.check()


def test_values_of_columns(table):
    table.cursor.execute(
        "CREATE TEMPORARY TABLE source (a TIMESTAMP(3), b BLOB, c BIT(9), d YEAR, e BINARY(2),"
        " f DECIMAL(10,10), g TIME(6), h DECIMAL(20,2) ZEROFILL, i FLOAT)"
    )
    table.cursor.execute(
        "INSERT INTO source VALUES"
        " ('2020-01-02 03:04:05.678', 'b', 3, 2020, 'e', 0, '-837:00:01.5', 1, 0.1)"
    )
    table.cursor.execute(
        "INSERT INTO t (v) SELECT JSON_ARRAY(a, b, c, d, e, f, g, h, i) FROM source"
    )
    table.check()


def test_holes_left_by_updates_in_place(table):
    table.insert({"a": "x" * size, "b": [1.5, "gone", 3], "c": 1 << 40} for size in (50, 70_000))
    table.check()
    table.cursor.execute(
        "UPDATE t SET v = JSON_REMOVE(JSON_SET(v, '$.a', 'y', '$.c', 1), '$.b[1]')"
    )
    assert len(table.check()[1]) > 70_000


def test_null_and_no_bytes():
    assert printed([None, b"", None]) == [b"", b"null", b""]
    assert printed([]) == []


def test_an_opaque_varchar_is_a_plain_string():
    assert printed([b"\x0f\xfd\x02a\n"]) == [rb'"a\n"']


def nested_arrays(depth, width):
    """Each array has `width` entries, and all of them point to the one array inside it."""
    value = struct.pack("<HH", 0, 4)
    for _ in range(depth):
        header = 4 + 3 * width
        entries = struct.pack("<BH", 2, header) * width
        value = struct.pack("<HH", width, header + len(value)) + entries + value
    return b"\x02" + value


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (nested_arrays(depth=90, width=2), "overlap"),
        (nested_arrays(depth=300, width=1), "deeper"),
        (b"\x02" + struct.pack("<HHBH", 1, 7, 2, 0), "outside"),
        (b"\x02" + struct.pack("<HHBH", 1, 7, 12, 7) + b"\0", "outside"),
        (b"\x00" + struct.pack("<HHHHBH", 1, 11, 11, 1, 4, 0) + b"k", "outside"),
        (b"\x03" + struct.pack("<II", 0xFFFFFFFF, 8), "outside"),
        (b"\x0c\x02a", "outside"),
        (b"\x0c" + b"\x80" * 6, "does not end"),
        (b"\x0d\x00", "unknown type"),
        (b"\x04\x03", "literal"),
        (b"\x0b" + struct.pack("<d", math.nan), "not finite"),
        (b"\x0f\x0a\x01\x00", "wrong size"),
        (b"\x0f\xf6\x03\x09\x00\x80", "wrong size"),
        (b"\x0f\xf6\x03\x01\x00\x8a", "more digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refuses(value, reason):
    with pytest.raises(Malformed, match=reason):
        printed([value])


def test_damaged_documents_are_refused_or_print_as_json(table):
    chance = random.Random(3)
    table.insert(random_container(chance) for _ in range(100))
    rows = ", ".join(f"(JSON_ARRAY({value}))" for value in SQL_VALUES)
    table.cursor.execute(f"INSERT INTO t (v) VALUES {rows}")
    refused = 0
    for value in damaged(table.check(), 10_000):
        try:
            json.loads(printed([value])[0].decode("latin-1"))
        except Malformed:
            refused += 1
    assert 1000 < refused < 9000
