"""Sorting, partitions, codecs, indexes and types of the user's choice."""

import pytest

from changes.schema import Column, Definition
from storage import expressions
from storage.site import Site
from tests.support.mirrors import also_on

ORDERS = """
CREATE TABLE shops (id INT KEY);
CREATE TABLE orders (id INT KEY, shop INT, `the day` DATE, Note VARCHAR(20),
  FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE visits (shop INT, `the day` DATE, note VARCHAR(20),
  FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO shops VALUES (1), (2), (3), (4);
INSERT INTO orders WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
  SELECT i, NULLIF(i % 5, 0), '2024-01-01' + INTERVAL i DAY, CONCAT('n', i % 7) FROM n;
INSERT INTO visits SELECT shop, `the day`, note FROM orders
"""
LAYOUT = """
[tables."[ov]*"]
order_by = ["intDiv(shop, 2)", "note"]
partition_by = "toYYYYMM(`the day`)"
codecs = { note = "ZSTD(3)" }
indexes = { notes = "lower(note) TYPE bloom_filter GRANULARITY 2" }
"""
MOVES = """
UPDATE orders SET `the day` = `the day` + INTERVAL 40 DAY WHERE id % 3 = 0;
UPDATE orders SET `the day` = `the day` + INTERVAL 1 DAY WHERE id % 4 = 0;
UPDATE orders SET note = IF(note IS NULL, 'back', NULL) WHERE id % 7 = 0;
UPDATE orders SET `the day` = NULL WHERE id % 50 = 1;
DELETE FROM orders ORDER BY id LIMIT 9;
UPDATE shops SET id = id + 1 ORDER BY id DESC LIMIT 2;
DELETE FROM shops ORDER BY id LIMIT 1;
"""


@also_on("server", "shards")
def test_rows_that_move_leave_nothing_behind(mirror):
    mirror.configure(LAYOUT)
    mirror.run(ORDERS)
    assert mirror.catch_up() == {}
    mirror.run(MOVES + "UPDATE visits SET note = 'x', `the day` = '2020-01-01' WHERE note = 'n1'")
    mirror.run("SET binlog_row_image = MINIMAL;" + MOVES)
    assert mirror.catch_up() == {}
    mirror.assert_equal()
    with mirror.reading() as query:
        for condition in (
            "`the day` = '2024-02-10'",
            "`the day` < '2024-03-01'",
            "Note = 'n0'",
            "id = 42",
        ):
            ids = f"SELECT id FROM $db.orders WHERE {condition} ORDER BY id"
            assert query(ids) == mirror.in_mysql(ids)
        [[made]] = query(
            "SELECT create_table_query FROM system.tables WHERE database = '$store_data'"
            " AND name LIKE 'orders%' AND engine != 'View'"
        )
    assert "CODEC(ZSTD(3))" in made
    assert "INDEX notes" in made
    assert "_2" in made.partition("ORDER BY (intDiv(shop")[2]


def test_a_query_reads_only_what_the_layout_leaves(mirror):
    mirror.configure('[tables.t]\norder_by = ["shop"]\npartition_by = "toYear(day)"')
    mirror.run(
        "CREATE TABLE t (id INT KEY, shop INT, day DATE); SET cte_max_recursion_depth = 1000;"
        " INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n"
        " WHERE i < 399) SELECT a.i * 400 + b.i, b.i, MAKEDATE(2020 + a.i % 2, 1) FROM n a, n b"
    )
    assert mirror.catch_up() == {}
    limited = "SELECT count() FROM $db.t WHERE {} SETTINGS max_rows_to_read = {}"
    with mirror.reading() as query:
        assert query(limited.format("shop = 7", 70_000)) == [[400]]
        assert query(limited.format("day >= '2021-01-01'", 90_000)) == [[80_000]]
        assert query(limited.format("id = 7", 70_000)) == [[1]]


@pytest.mark.long
def test_rows_that_move_while_they_are_copied(mirror):
    mirror.configure('[tables.t]\norder_by = ["v"]')
    mirror.run(
        "CREATE TABLE t (id INT KEY, v INT); INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 0"
        " UNION ALL SELECT i + 1 FROM n WHERE i < 599) SELECT a.i * 600 + b.i, 0 FROM n a, n b"
    )
    with mirror.running() as sync:
        turn = 0
        while "is live" not in sync.log():
            turn += 1
            mirror.run(f"UPDATE t SET v = {turn} WHERE id IN (5, 180000, 359000 + {turn % 999})")
        mirror.run("UPDATE t SET v = -1 WHERE id = 0")
        sync.wait_until_equal(mirror.server, mirror.database)


TYPES = """
[tables.t.types]
n = "UInt8"
code = "Nullable(UUID)"
at = "DateTime"
word = "LowCardinality(Nullable(String))"
state = "Nullable(Enum8('on' = 1, 'off' = 2))"
price = "Decimal(6, 1)"
"""
CODE = "00000000-0000-4000-8000-00000000000a"


@pytest.fixture
def typed(mirror):
    mirror.configure(TYPES)
    mirror.run(
        "CREATE TABLE t (id INT KEY, n INT, code CHAR(36), at DATETIME(3) NOT NULL, word TEXT,"
        " state ENUM('on', 'off', 'odd'), price DECIMAL(10, 2) NOT NULL); INSERT INTO t VALUES"
        f" (1, 255, '{CODE}', '2024-01-01', 'a', 'on', 1.5), (2, 0, NULL, NOW(), NULL, NULL, 0)"
    )
    assert mirror.catch_up() == {}
    return mirror


@also_on("server")
def test_types_hold_through_partial_images(typed):
    typed.run("SET binlog_row_image = MINIMAL; UPDATE t SET word = 'b'; DELETE FROM t WHERE id = 2")
    assert typed.catch_up() == {}
    assert typed.query("SELECT * FROM $db.t") == [
        [1, 255, CODE, "2024-01-01 00:00:00", "b", "on", 1.5]
    ]
    assert [row[1] for row in typed.query("DESCRIBE $db.t")][1:4] == [
        "UInt8",
        "Nullable(UUID)",
        "DateTime('UTC')",
    ]


@pytest.mark.parametrize(
    "change",
    [
        "price = 1.25",
        *(
            pytest.param(change, marks=pytest.mark.long)
            for change in (
                "n = -1",
                "n = NULL",
                "code = 'no'",
                "at = '2024-01-01 00:00:00.5'",
                "at = '1960-01-01'",
                "state = 'odd'",
            )
        ),
    ],
)
def test_a_value_that_a_type_cannot_hold_holds_the_table(typed, change):
    before = typed.query("SELECT * FROM $db.t ORDER BY id")
    typed.run(f"UPDATE t SET {change} WHERE id = 1")
    assert f"cannot hold a value of {change.split()[0]} exactly" in typed.catch_up()["t"]
    assert typed.query("SELECT * FROM $db.t ORDER BY id") == before


MISTAKES = {
    'order_by = ["nmae"]': "nmae",
    'order_by = ["rand()"]': "deterministic",
    'order_by = ["id) SETTINGS (x"]': "has a stray )",
    'partition_by = "intDiv(1, id - 1)"': "Division by zero",
    'partition_by = "id"': "more than 2000 partitions",
    'codecs = { nmae = "ZSTD" }': "Did you mean name",
    'indexes = { i = "name" }': "needs the form",
    'types = { id = "Int8 DEFAULT 1" }': "not a plain type",
    'rollups.r.values = ["max(id)"]': "can keep only",
    'rollups.r.values = ["sum(id / 2)"]': "cannot be kept exact",
    'rollups.r.group_by = ["today()"]': "deterministic",
}


def test_a_bad_setting_holds_its_table_and_no_other(mirror):
    mirror.configure("".join(f"[tables.t{n}]\n{text}\n" for n, text in enumerate(MISTAKES)))
    mirror.run(
        "CREATE TABLE good (id INT KEY, name TEXT); SET cte_max_recursion_depth = 3000;"
        " INSERT INTO good WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
        " WHERE i < 2001) SELECT i, 'a' FROM n;"
        + "".join(
            f"CREATE TABLE t{n} LIKE good; INSERT INTO t{n} TABLE good;"
            for n in range(len(MISTAKES))
        )
    )
    held = mirror.catch_up()
    for number, message in enumerate(MISTAKES.values()):
        assert message in held[f"t{number}"]
    assert mirror.query("SHOW TABLES FROM $db") == [["good"]]
    assert mirror.query("SELECT count() FROM $db.good") == [[2001]]


def test_only_the_words_that_are_columns_are_translated():
    names = "date", "day", "a b"
    columns = tuple(Column(n, f"c_{i}", "int", False) for i, n in enumerate(names))
    definition = Definition(columns, ("c_0",), "PRIMARY", (), "", "innodb", 3)
    text = "date(CAST(Day AS Date) + INTERVAL day DAY, 'day', `a b`, 1e3)"
    assert (
        expressions.translated(Site(), definition, text)
        == "date(CAST( c_1 AS Date) + INTERVAL c_1 DAY, 'day', c_2, 1e3)"
    )
