"""`verify --repair` with no sync running, and verify with other sources and targets."""

import json

import pytest

from binhouse.demo.mysql_server import MySQLServer
from binhouse.verify import lag
from binhouse.verify.command import run_verify
from binhouse.verify.results import Verdict
from storage.server import survey
from tests.support import least_changes
from tests.support.clickhouse_servers import Cluster, Front, new_name, querying
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.in_process import catch_up
from tests.support.least_changes import CHANGES, ON_MARIADB, ON_MYSQL_9
from tests.support.mariadb_server import MariaDBServer
from tests.support.service import plain_chdb, sync_once
from tests.support.verifying import (
    assert_all_equal,
    repaired,
    results,
    stored_tables,
    told,
    unlogged,
)

_TABLES = b"""
SET sql_mode = '';
CREATE TABLE by_key (a VARCHAR(9), b DATETIME(3), c DECIMAL(4,1), d BINARY(2), v INT,
  PRIMARY KEY (a, b, c, d));
INSERT INTO by_key VALUES ('a', '2020-01-01 01:02:03.4', -1.5, X'FF', 1), ('b', 20200101, 0, '', 1);
CREATE TABLE keyless (v INT);
INSERT INTO keyless VALUES (1), (1);
CREATE TABLE zero_key (d DATE PRIMARY KEY, v INT);
INSERT INTO zero_key VALUES (0, 1), ('0001-01-01', 1);
CREATE TABLE altered (id INT PRIMARY KEY);
CREATE TABLE dropped (id INT PRIMARY KEY);
CREATE TABLE lagging (id INT PRIMARY KEY);
"""
_DAMAGE = """
UPDATE by_key SET a = 'A' WHERE a = 'a'; UPDATE by_key SET v = 2 WHERE a = 'b';
DELETE FROM keyless LIMIT 1;
UPDATE zero_key SET v = 2 WHERE d < '0001-01-01';
ALTER TABLE altered ADD v INT;
DROP TABLE dropped;
"""


def test_a_table_is_copied_again_only_if_nothing_less_mends_it(mysql, database, tmp_path, capsys):
    mysql.run(_TABLES, database)
    catch_up(mysql.url(database), tmp_path)
    with plain_chdb(tmp_path) as query:
        before = stored_tables(query)
    unlogged(mysql, database, _DAMAGE)
    mysql.run(b"ALTER TABLE lagging ADD v INT; CREATE TABLE new (id INT PRIMARY KEY)", database)

    assert run_verify(mysql.url(database), str(tmp_path), [], mend=True, as_json=True) == 0
    tables = json.loads(capsys.readouterr().out)["tables"]
    assert [(t["before_repair"]["verdict"], t["verdict"]) for t in tables] == [
        ("different", "equal")
    ] * 7
    with plain_chdb(tmp_path) as query:
        assert_equal(mysql, database, query)
        added = {name.rpartition("_")[0] for name in stored_tables(query) - before}
    assert added == {"keyless", "zero_key", "altered", "new"}


@pytest.mark.long
def test_a_repair_never_turns_the_target_over_to_another_server(mysql_gtid, tmp_path):
    table = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES ({});"
    with fresh_database(mysql_gtid) as database, MySQLServer() as other:
        mysql_gtid.run(table.format(1).encode(), database)
        other.run(f"CREATE DATABASE {database}; USE {database}; {table.format(2)}".encode())
        sync_once(mysql_gtid.url(database), tmp_path)
        assert results(other, database, tmp_path)["t"].behind == lag.ELSEWHERE
        assert repaired(other, database, tmp_path) == 1
        assert_all_equal(results(mysql_gtid, database, tmp_path))


def _find_and_repair(server, database, target, changes):
    server.run(least_changes.create(changes), database)
    sync_once(server.url(database), target)
    assert_all_equal(results(server, database, target, range_rows=10))
    unlogged(server, database, least_changes.plant(changes))
    assert told(results(server, database, target)["types"]) == least_changes.planted(changes)
    assert repaired(server, database, target) == 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("start", "changes"),
    [
        (lambda: MySQLServer("8.0"), CHANGES),
        (lambda: MySQLServer("9.6"), CHANGES + ON_MYSQL_9),
        (MariaDBServer, [change for change in CHANGES if change.after != "-0e0"] + ON_MARIADB),
    ],
    ids=["8.0", "9.6", "mariadb"],
)
def test_other_sources(start, changes, tmp_path):
    with start() as server, fresh_database(server) as database:
        _find_and_repair(server, database, tmp_path, changes)


@pytest.mark.long
@pytest.mark.parametrize("start", [Front, lambda: Cluster(shards=2)], ids=["server", "two-shards"])
def test_other_targets(mysql, database, start):
    with start() as server:
        _find_and_repair(mysql, database, server.url(new_name()), CHANGES)


@pytest.mark.long
def test_a_server_without_times_and_far_dates(mysql, database, monkeypatch):
    monkeypatch.setattr(survey, "_TIME_PROBE", "0")
    monkeypatch.setattr(survey, "_DATES_PROBE", "0")
    mysql.run(least_changes.create(CHANGES), database)
    with Front() as server:
        url = server.url(new_name())
        assert catch_up(mysql.url(database), url) == {}
        assert_all_equal(results(mysql, database, url))
        unlogged(mysql, database, least_changes.plant(CHANGES))
        assert told(results(mysql, database, url)["types"]) == least_changes.planted(CHANGES)


@pytest.mark.long
def test_a_user_who_may_not_change_settings_gets_no_false_alarm(mysql, database):
    """Without FINAL, the zero date's earlier version would count as a row."""
    mysql.run(
        b"SET sql_mode = ''; CREATE TABLE plain (id INT PRIMARY KEY, d DATE);"
        b"INSERT INTO plain VALUES (1, 20200101); CREATE TABLE zero LIKE plain;"
        b"INSERT INTO zero VALUES (1, 0)",
        database,
    )
    with Front() as server:
        name = new_name()
        assert catch_up(mysql.url(database), server.url(name)) == {}
        with querying(server.url(name)) as query:
            query("SYSTEM STOP MERGES")
        mysql.run(b"UPDATE zero SET d = 20200101", database)
        assert catch_up(mysql.url(database), server.url(name)) == {}
        unlogged(mysql, database, "UPDATE plain SET d = 20200102")
        found = results(mysql, database, server.url(name, "reader"))
    assert found["zero"].verdict is Verdict.UNCHECKED and "readonly" in found["zero"].note
    assert found["plain"].differing_rows == 1


@pytest.mark.long
def test_a_server_that_no_sync_advances_is_said_to_be_behind(mysql, database, monkeypatch):
    monkeypatch.setattr(lag, "PATIENCE_SECONDS", 2)
    mysql.run(b"CREATE TABLE t (id INT PRIMARY KEY)", database)
    with Front() as server:
        url = server.url(new_name())
        assert catch_up(mysql.url(database), url) == {}
        mysql.run(b"INSERT INTO t VALUES (1)", database)
        result = results(mysql, database, url)["t"]
    assert (result.differing_rows, result.behind) == (1, lag.BEHIND)


@pytest.mark.long
def test_mariadb_keys_of_mixed_uuids_are_all_read(tmp_path):
    script = b"""
        CREATE TABLE t (id UUID PRIMARY KEY, v INT);
        INSERT INTO t SELECT INSERT(INSERT(MD5(seq), 13, 1, ELT(1 + seq % 3, 1, 4, 7)), 17, 1, 8), 0
        FROM seq_1_to_1000;
    """
    with MariaDBServer() as server, fresh_database(server) as database:
        server.run(script, database)
        assert catch_up(server.url(database), tmp_path) == {}
        unlogged(server, database, "UPDATE t SET v = 1")
        result = results(server, database, tmp_path, range_rows=20)["t"]
    assert result.rows == result.differing_rows == 1000
    assert {(difference.column, difference.mysql) for difference in result.differences} == {
        ("v", "1")
    }
