"""Schema changes, cascades and logging modes that are followed without reading a row from MySQL."""

from functools import partial

import pytest

from ingest.shaping.rules import Rules
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database, rows_fetched
from tests.support.in_process import catch_up
from tests.support.service import plain_chdb, sync_once

TABLE = """
CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9) NOT NULL, e ENUM('x', 'y'), s SET('p', 'q'),
  d DECIMAL(5,2), j JSON, body TEXT);
INSERT INTO t VALUES (1, 1, 'one', 'x', 'p', 1.5, '{"a": [1, 2]}', 'long'),
  (2, NULL, 'two', 'y', 'p,q', NULL, NULL, NULL), (3, 3, 'three', NULL, '', -2, '{"b": "c"}', '');
"""
WRITES = "UPDATE t SET id = id + 10 WHERE id = 2; DELETE FROM t WHERE id = 3;"

CHANGES = {
    "add": "ALTER TABLE t ADD n INT, ADD m BIGINT NOT NULL DEFAULT -7 FIRST,"
    " ADD z VARCHAR(9) DEFAULT 'é' AFTER a, ADD day DATE NOT NULL DEFAULT '2020-02-29'",
    "add a clock": "ALTER TABLE t ADD at TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3)",
    "drop": "ALTER TABLE t DROP a, DROP j",
    "drop and add": "ALTER TABLE t DROP a; ALTER TABLE t ADD a TEXT",
    "rename": "ALTER TABLE t RENAME COLUMN a TO b2, CHANGE b a VARCHAR(9) NOT NULL",
    "reorder": "ALTER TABLE t MODIFY d DECIMAL(5,2) FIRST, MODIFY a INT AFTER body",
    "widen": "ALTER TABLE t MODIFY a BIGINT, MODIFY b VARCHAR(300), MODIFY d DECIMAL(40,2);"
    " INSERT INTO t (id, a, b, d) VALUES (4, 1 << 40, NULL, 1e30)",
    "labels": "ALTER TABLE t MODIFY e ENUM('x', 'y', 'z'), MODIFY s SET('p', 'q', 'r');"
    " UPDATE t SET e = 'z', s = 'p,r' WHERE id = 1",
    "indexes and comments": "CREATE INDEX i ON t (a); ALTER TABLE t ADD UNIQUE (b), COMMENT 'c',"
    " MODIFY a INT COMMENT 'n', RENAME INDEX i TO k; DROP INDEX k ON t",
    "swap": "CREATE TABLE u LIKE t; INSERT INTO u (id, b) VALUES (2, 'u');"
    " RENAME TABLE t TO was, u TO t, was TO u",
    "truncate": "TRUNCATE t; INSERT INTO t (id, b) VALUES (2, 'anew')",
    "drop and create": "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, v TEXT);"
    " INSERT INTO t VALUES (2, 'anew')",
    "create from a query": "CREATE TABLE u SELECT * FROM t",
    "other objects": "CREATE VIEW v AS SELECT * FROM t; CREATE TEMPORARY TABLE w (n INT);"
    " CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW SET NEW.a = 5;"
    " CREATE PROCEDURE p() DELETE FROM t; GRANT SELECT ON t TO reader; ANALYZE TABLE t",
    "minimal": "SET binlog_row_image = MINIMAL; UPDATE t SET a = 9; INSERT t (id, b) VALUE (4, '')",
    "noblob": "SET binlog_row_image = NOBLOB; UPDATE t SET a = 9",
    "partial json": "SET binlog_row_value_options = PARTIAL_JSON;"
    " UPDATE t SET j = JSON_REMOVE(JSON_SET(j, '$.a[1]', 7, '$.b', 'd'), '$.a[0]')",
    "compressed": "SET binlog_transaction_compression = ON; UPDATE t SET body = REPEAT('x', 9000)",
    "keyless": "CREATE TABLE u (a INT, b FLOAT); INSERT INTO u VALUES (1, 1), (1, 1), (1, 1),"
    " (NULL, 2); UPDATE u SET b = 3 LIMIT 1; DELETE FROM u WHERE b = 1 LIMIT 1",
}

# The type of the keys, and a value for the number n.
KEYS = {
    "integer": ("BIGINT UNSIGNED", "{}"),
    "binary": ("BINARY(16)", "UNHEX(MD5({}))"),
    "uuid": ("CHAR(36)", "BIN_TO_UUID(UNHEX(MD5({})))"),
}
FAMILY = """
CREATE TABLE {top} (k {type} PRIMARY KEY);
CREATE TABLE middle (k {type} PRIMARY KEY, up {type},
  FOREIGN KEY (up) REFERENCES {top} (k) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE bottom (up {type}, n INT, PRIMARY KEY (up, n),
  FOREIGN KEY (up) REFERENCES middle (k) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE loose (up {type}, FOREIGN KEY (up) REFERENCES middle (k)
  ON DELETE SET NULL ON UPDATE SET NULL);
CREATE TABLE tree (k {type} PRIMARY KEY, up {type}, owner {type},
  FOREIGN KEY (up) REFERENCES tree (k) ON DELETE CASCADE,
  FOREIGN KEY (owner) REFERENCES {top} (k) ON DELETE CASCADE ON UPDATE SET NULL);
INSERT INTO {top} VALUES ({1}), ({2}), ({3}), ({4});
INSERT INTO middle VALUES ({1}, {1}), ({2}, {1}), ({3}, {2}), ({4}, {3}), ({5}, {4}), ({6}, NULL);
INSERT INTO bottom SELECT k, n FROM middle, (SELECT 1 AS n UNION SELECT 2) AS two;
INSERT INTO loose SELECT up FROM bottom;
INSERT INTO tree VALUES ({1}, NULL, {1}), ({2}, {1}, {2}), ({3}, {2}, NULL), ({4}, NULL, {2}),
  ({5}, {4}, {3}), ({6}, {5}, NULL);
"""
CASCADES = """
INSERT INTO bottom VALUES ({2}, 3);
DELETE FROM {top} WHERE k = {1};
UPDATE {top} SET k = {7} WHERE k = {2};
UPDATE middle SET k = {8} WHERE k = {3};
INSERT INTO {top} VALUES ({1});
INSERT INTO middle VALUES ({1}, {1});
DELETE FROM tree WHERE k = {5};
SET foreign_key_checks = 0;
DELETE FROM {top} WHERE k = {3};
SET foreign_key_checks = 1, binlog_row_image = MINIMAL;
DELETE FROM {top} WHERE k = {4};
"""


def follow(mysql, database, store, before, after):
    mysql.run(before.encode(), database)
    sync_once(mysql.url(database), store)
    mysql.run(after.encode(), database)
    fetched = rows_fetched(mysql, database)
    log = sync_once(mysql.url(database), store)
    assert rows_fetched(mysql, database) == fetched, log
    assert "again" not in log
    with plain_chdb(store) as query:
        assert_equal(mysql, database, query)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_place(mysql, database, tmp_path, change):
    script = f"UPDATE t SET b = 'before' WHERE id = 1; {CHANGES[change]}; {WRITES}"
    follow(mysql, database, tmp_path / "store", TABLE, script)


@pytest.mark.parametrize("top_is_mirrored", [True, False])
@pytest.mark.parametrize("keys", KEYS)
def test_cascades(mysql, database, tmp_path, keys, top_is_mirrored):
    kind, value = KEYS[keys]
    with fresh_database(mysql) as other:
        names = {"type": kind, "top": "top" if top_is_mirrored else f"{other}.top"}
        values = [value.format(n) for n in range(9)]
        scripts = (script.format(*values, **names) for script in (FAMILY, CASCADES))
        try:
            follow(mysql, database, tmp_path / "store", *scripts)
        finally:
            mysql.rows(f"DROP DATABASE {database}")


def test_a_change_that_needs_a_copy_does_read_rows(mysql, database, tmp_path):
    with pytest.raises(AssertionError, match="will be copied again"):
        follow(mysql, database, tmp_path / "store", TABLE, "ALTER TABLE t MODIFY a TEXT")


def test_a_prepared_transaction_outlasts_restarts_of_sync(mysql, database, tmp_path):
    store, url = tmp_path / "store", mysql.url(database)
    mysql.run(TABLE.encode(), database)
    sync_once(url, store)
    for name, row in ("kept", 1), ("undone", 2):
        mysql.run(
            f"XA START '{name}'; DELETE FROM t WHERE id = {row};"
            f" XA END '{name}'; XA PREPARE '{name}'".encode(),
            database,
        )
    for outcome in "FLUSH BINARY LOGS", "XA ROLLBACK 'undone'", "XA COMMIT 'kept'":
        mysql.rows(outcome)
        assert "again" not in sync_once(url, store)
        with plain_chdb(store) as query:
            assert_equal(mysql, database, query)
    assert mysql.rows(f"SELECT id FROM {database}.t") == [(2,), (3,)]


def test_a_dropped_or_truncated_table_is_set_aside(mysql, database, tmp_path, monkeypatch):
    store = tmp_path / "store"
    mysql.run(f"{TABLE} CREATE TABLE u SELECT id FROM t WHERE id < 3".encode(), database)
    sync_once(mysql.url(database), store)
    mysql.run(b"TRUNCATE t; DROP TABLE u", database)
    sync_once(mysql.url(database), store)
    aside = "SELECT name FROM system.tables WHERE name LIKE '%(set aside %' ORDER BY name"
    with plain_chdb(store) as query:
        assert_equal(mysql, database, query)
        counts = [query(f"SELECT count() FROM binhouse_versions.`{n}`") for (n,) in query(aside)]
        assert [int(count) for [[count]] in counts] == [3, 2]

    monkeypatch.setattr("ingest.source.Rules", partial(Rules, set_aside_days=0))
    monkeypatch.setattr("ingest.capture._IDLE_COMMIT_SECONDS", 0)
    assert catch_up(mysql.url(database), store) == {}
    with plain_chdb(store) as query:
        assert query(aside) == []
        stored = query("SELECT name FROM system.tables WHERE engine = 'ReplacingMergeTree'")
        assert [name for (name,) in stored if name[:2] in ("t_", "u_")] == ["t_3"]


def test_a_table_that_is_emptied_often_keeps_its_first_and_last_copies(mysql, database, tmp_path):
    mysql.run(b"CREATE TABLE t (id INT KEY)", database)
    sync_once(mysql.url(database), tmp_path)
    mysql.run(b"".join(b"INSERT t VALUES (%d); TRUNCATE t;" % n for n in range(23)), database)
    sync_once(mysql.url(database), tmp_path)
    with plain_chdb(tmp_path) as query:
        kept = query("SELECT id FROM merge('binhouse_versions', 'set aside') ORDER BY id")
    assert [int(n) for (n,) in kept] == [*range(10), *range(13, 23)]
