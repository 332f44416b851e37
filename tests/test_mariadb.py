"""What only MariaDB has, where a scenario cannot say it."""

import pytest

from changes.errors import Fatal
from tests.support.compare import differences
from tests.support.databases import fresh_database
from tests.support.in_process import assert_catches_up, catch_up
from tests.support.mariadb_server import MariaDBServer
from tests.support.service import Sync, plain_chdb

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def mariadb():
    with MariaDBServer() as server:
        yield server


@pytest.fixture
def database(mariadb):
    with fresh_database(mariadb) as name:
        yield name


def test_system_versioned_tables_are_held_and_the_others_go_on(mariadb, database, tmp_path):
    def change(script):
        mariadb.run(script, database)
        return catch_up(mariadb.url(database), tmp_path)

    reason = "a table of the type SYSTEM VERSIONED is not supported"
    assert change(
        b"CREATE TABLE plain (id INT PRIMARY KEY); CREATE TABLE later (id INT PRIMARY KEY, n INT);"
        b"CREATE TABLE first (id INT PRIMARY KEY) WITH SYSTEM VERSIONING;"
        b"INSERT INTO later VALUES (1, 1), (2, 2); INSERT INTO first VALUES (1)"
    ) == {"first": reason}
    assert change(
        b"ALTER TABLE later ADD SYSTEM VERSIONING; UPDATE later SET n = 5; DELETE FROM first;"
        b"CREATE TABLE made (id INT PRIMARY KEY) WITH SYSTEM VERSIONING;"
        b"CREATE TABLE by_column (n INT WITH SYSTEM VERSIONING); INSERT INTO plain VALUES (1)"
    ) == dict.fromkeys(["first", "later", "made", "by_column"], reason)
    with plain_chdb(tmp_path) as query:
        assert query(f"SELECT * FROM {database}.later ORDER BY id") == [[1, 1], [2, 2]]
        assert not [d for d in differences(mariadb, database, query) if d.startswith("plain")]
    mariadb.run(
        b"DROP TABLE first, made, by_column; ALTER TABLE later DROP SYSTEM VERSIONING", database
    )
    assert_catches_up(mariadb, database, tmp_path)


def test_a_compressed_column_holds_its_table(mariadb, database, tmp_path):
    mariadb.run(b"CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", database)
    assert_catches_up(mariadb, database, tmp_path)
    mariadb.run(b"ALTER TABLE t MODIFY v TEXT COMPRESSED; INSERT INTO t VALUES (1, 'a')", database)
    assert "COMPRESSED" in catch_up(mariadb.url(database), tmp_path)["t"]


def test_a_busy_sequence_is_never_taken_for_a_table(mariadb, database, tmp_path):
    mariadb.run(b"CREATE SEQUENCE s NOCACHE; CREATE TABLE t (id INT PRIMARY KEY)", database)
    with Sync(mariadb.url(database), tmp_path) as sync:
        for _ in range(10):
            sync.wait_until_equal(mariadb, database)
            mariadb.run(b"INSERT INTO t VALUES (NEXTVAL(s))", database)
        sync.wait_until_equal(mariadb, database)
        sync.stop()
        assert f"{database}.s" not in sync.log()


@pytest.mark.parametrize("key", ["UUID", "INET6"])
def test_a_copy_in_ranges_of_a_key_that_sorts_unlike_its_text(
    mariadb, database, key, tmp_path, monkeypatch
):
    monkeypatch.setattr("ingest.copy.ranges.RANGE_ROWS", 64)
    mariadb.run(
        b"CREATE TABLE t (id %b PRIMARY KEY); INSERT IGNORE INTO t"
        b" SELECT UNHEX(MD5(seq)) FROM seq_1_to_1000" % key.encode(),
        database,
    )
    assert mariadb.rows(f"SELECT COUNT(*) > 500 FROM {database}.t") == [(1,)]
    assert_catches_up(mariadb, database, tmp_path)


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("--binlog-format=MIXED", "SET GLOBAL binlog_format = 'ROW'"),
        ("--skip-log-bin", "Put log_bin in its configuration"),
        ("--binlog-ignore-db=sys", "leaves `sys` out of its binlog"),
    ],
)
def test_settings_that_will_not_do(option, advice, tmp_path):
    with MariaDBServer([option]) as server, pytest.raises(Fatal, match=advice):
        catch_up(server.url("sys"), tmp_path)
