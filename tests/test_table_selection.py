"""Which tables and which rows are mirrored."""

import random

import pytest

from tests.support.compare import differences
from tests.support.databases import fresh_database
from tests.support.service import plain_chdb
from tests.support.settings import Configured, tables_holding


@pytest.fixture
def mirror(mysql, database, tmp_path):
    return Configured(mysql, database, tmp_path)


def test_several_databases_and_a_table_that_moves_between_them(mirror, mysql):
    with fresh_database(mysql) as other:
        mirror.configure(f'databases = ["{other}"]')
        mirror.run(f"CREATE TABLE a (id INT KEY); CREATE TABLE {other}.b SELECT 1 AS id")
        mirror.sync()
        mirror.run(f"INSERT INTO a VALUES (1); RENAME TABLE a TO {other}.a, {other}.b TO b")
        mirror.run(f"INSERT INTO b VALUES (2); INSERT INTO {other}.a VALUES (3)")
        assert "copied" not in mirror.sync()
        with plain_chdb(mirror.store) as query:
            assert differences(mysql, other, query) == []
            assert differences(mysql, mirror.database, query) == []


def test_a_change_of_config_copies_only_the_tables_that_it_concerns(mirror):
    for table in "log_a", "log_b", "orders", "people":
        mirror.run(f"CREATE TABLE {table} (id INT KEY, v INT); INSERT INTO {table} VALUES (1, 1)")

    def copied(config):
        mirror.configure(config)
        lines = mirror.sync().splitlines()
        return sorted(line.split()[3].partition(".")[2] for line in lines if "is live" in line)

    assert copied('exclude = ["log_*"]') == ["orders", "people"]
    assert copied('include = ["log_b", "o*", "people"]') == ["log_b"]
    assert copied('include = ["log_b", "o*"]\n[tables.orders]\nwhere = "v > 1"') == ["orders"]
    assert copied('include = ["log_b", "o*"]\n[tables.orders]\nwhere = "v > 1"') == []
    assert mirror.query("SHOW TABLES FROM $db") == [["log_b"], ["orders"]]
    assert mirror.query("SELECT * FROM $db.orders") == []


# With what MySQL must be asked for the same rows, where that differs.
CONDITIONS = {
    "n > 3 AND NOT (n = 7 OR n BETWEEN 9 AND 10)": None,
    "n NOT IN (1, 2, 3) OR day IS NULL": None,
    "state = 'paid' AND price >= 2.5": None,
    "day < '2020-01-06' OR at IS NOT NULL AND at > '2020-01-08 12:00:00'": None,
    "`the word` = 'a' OR `the word` NOT LIKE '_b%'": "BINARY `the word` = 'a'"
    " OR `the word` NOT LIKE '_b%' COLLATE utf8mb4_bin",
    "weight <= -0.1 OR weight > 0.5": None,
}
VALUES = {
    "n": "{}",
    "state": "ELT(1 + {} % 2, 'new', 'paid')",
    "price": "{} / 2",
    "day": "'2020-01-01' + INTERVAL {} DAY",
    "at": "'2020-01-01' + INTERVAL {} DAY",
    "`the word`": "ELT(1 + {} % 4, 'a', 'A', 'éb', 'aB')",
    "weight": "({} - 5) / 10",
    "body": "REPEAT('x', {})",
}


@pytest.mark.parametrize("image", ["FULL", "MINIMAL", "NOBLOB"])
def test_rows_come_and_go_as_they_match(mirror, image):
    chance = random.Random(image)
    tables = {f"t{number}": condition for number, condition in enumerate(CONDITIONS)}
    mirror.configure("\n".join(f'[tables.{t}]\nwhere = "{where}"' for t, where in tables.items()))

    def value(column):
        return "NULL" if chance.random() < 0.15 else VALUES[column].format(chance.randrange(12))

    def writes(table):
        for _ in range(60):
            key, column = chance.randrange(30), chance.choice(list(VALUES))
            yield chance.choice(
                [
                    f"REPLACE INTO {table} VALUES ({key}, {', '.join(map(value, VALUES))});",
                    f"INSERT IGNORE INTO {table} SET id = {key}, {column} = {value(column)};",
                    *[f"UPDATE {table} SET {column} = {value(column)} WHERE id % 7 = {key % 7};"]
                    * 2,
                    f"UPDATE IGNORE {table} SET id = {chance.randrange(30)} WHERE id = {key};",
                    f"DELETE FROM {table} WHERE id = {key};",
                ]
            )

    for table in tables:
        mirror.run(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT DEFAULT 5, state ENUM('new', 'paid'),"
            " price DECIMAL(5,2), day DATE, at DATETIME, `the word` VARCHAR(9), weight DOUBLE,"
            f" body TEXT); {''.join(writes(table))}"
        )
    for turn in range(3):
        assert "again" not in mirror.sync()
        with plain_chdb(mirror.store) as query:
            for table, where in tables.items():
                rows = f"SELECT id, n, state, body FROM {mirror.database}.{table}"
                expected = mirror.in_mysql(f"{rows} WHERE {CONDITIONS[where] or where} ORDER BY id")
                assert query(f"{rows} ORDER BY id") == expected, (where, turn)
        script = "".join(statement for table in tables for statement in writes(table))
        mirror.run(f"SET binlog_row_image = {image}; {script}")


def test_cascades_from_rows_that_are_filtered_out(mirror):
    mirror.configure('[tables.shop]\nwhere = "open = TRUE"')
    mirror.run(
        "CREATE TABLE shop (id INT PRIMARY KEY, open BOOL, name TEXT);"
        " CREATE TABLE item (id INT PRIMARY KEY, shop INT,"
        " FOREIGN KEY (shop) REFERENCES shop (id) ON DELETE CASCADE ON UPDATE CASCADE);"
        " INSERT INTO shop VALUES (1, 1, 'a'), (2, 0, 'shut'), (3, 1, 'b'), (4, 0, 'shut');"
        " INSERT INTO item SELECT id, id FROM shop"
    )
    mirror.sync()
    mirror.run("DELETE FROM shop WHERE id < 3; UPDATE shop SET open = 0 WHERE id = 3")
    assert "again" not in mirror.sync()
    assert mirror.query("SELECT * FROM $db.item ORDER BY id") == [[3, 3], [4, 4]]
    assert mirror.query("SELECT * FROM $db.shop") == []
    assert tables_holding(mirror.store, "shut") == []
    mirror.run("UPDATE shop SET id = 5 WHERE id = 4")
    mirror.sync()
    assert mirror.query("SELECT * FROM $db.item ORDER BY id") == [[3, 3], [4, 5]]


def test_a_condition_that_cannot_be_evaluated_exactly_holds_its_table(mirror):
    messages = {
        "totl > 1": "Did you mean total?",
        "total > 1.005": "cannot hold",
        "total > NOW()": "cannot use",
        "total > 1; DROP TABLE t": "not one condition",
        "total IN (SELECT 1)": "cannot use",
    }
    mirror.configure("\n".join(f'[tables.t{n}]\nwhere = "{w}"' for n, w in enumerate(messages)))
    for number in range(len(messages) + 1):
        mirror.run(f"CREATE TABLE t{number} (id INT KEY, total DECIMAL(5,2))")
    log = mirror.failing_sync().splitlines()
    for number, message in enumerate(messages.values()):
        assert any(f".t{number} is held" in line and message in line for line in log), message
    assert mirror.query("SHOW TABLES FROM $db") == [[f"t{len(messages)}"]]
