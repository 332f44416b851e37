"""`binhouse doctor` finds all at once, its fixes work, and its DDL is what sync runs."""

import re

import pytest

from binhouse.demo.child import free_port
from binhouse.demo.mysql_server import MySQLServer
from tests.support.clickhouse_servers import Cluster, querying
from tests.support.service import PATIENCE, plain_chdb, sync_once
from tests.support.warm import WarmChild

SHOP = b"""
CREATE DATABASE shop; USE shop;
CREATE TABLE orders (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, at DATETIME);
CREATE TABLE notes (line TEXT);
CREATE TABLE items (
  id INT PRIMARY KEY, code VARCHAR(9),
  FOREIGN KEY (code) REFERENCES orders (code) ON DELETE CASCADE
);
CREATE USER weak IDENTIFIED BY 'hunter2';
GRANT SELECT ON shop.orders TO weak; GRANT SELECT ON shop.notes TO weak;
GRANT SELECT (id) ON shop.items TO weak;
"""


@pytest.fixture
def doctor(tmp_path_factory):
    def run(*arguments):
        log = tmp_path_factory.mktemp("doctor") / "log"
        child = WarmChild(["doctor", *map(str, arguments)], log)
        code, output = child.process.wait(PATIENCE), child.output()
        assert "Traceback" not in output and "hunter2" not in output, output
        return code, output

    return run


def test_every_problem_comes_at_once_with_a_fix_that_works(doctor, tmp_path):
    with MySQLServer() as mysql:
        mysql.run(
            SHOP + b"SET GLOBAL binlog_format = MIXED, GLOBAL binlog_expire_logs_seconds = 60"
        )
        url, store = f"mysql://weak:hunter2@127.0.0.1:{mysql.port}/shop", tmp_path / "store"
        code, output = doctor(url, store)
        fixes = re.findall(r"^ +([A-Z].*;)$", output, re.M)
        assert code == 1 and "3 problems, 3 warnings." in output, output
        for words in "binlog_format", "REPLICATION", "`items`", "expire", "LOCK", "PRIMARY KEY":
            assert any(words in fix for fix in fixes), words

        mysql.run("\n".join(fixes).encode())
        position = mysql.rows("SHOW BINARY LOG STATUS")
        code, output = doctor(url, store)
        assert code == 0 and "0 problems, 1 warning." in output and "items_ibfk_1" in output, output
        assert not store.exists() and mysql.rows("SHOW BINARY LOG STATUS") == position

        sync_once(url, store)
        assert "sync can go on from" in doctor(url, store)[1]

    def made(query):
        found = query(
            "SELECT create_table_query FROM system.tables"
            " WHERE database = 'binhouse_data' AND engine != 'View'"
        )
        return sorted(re.sub(r"_\d+ \(", " (", text, count=1) for (text,) in found)

    with plain_chdb(store) as query:
        by_sync = made(query)
    with plain_chdb(tmp_path / "printed") as query:
        for statement in re.findall(r"^CREATE .*", output, re.M):
            query(statement)
        assert made(query) == by_sync and len(by_sync) == 3


def test_the_config_the_source_and_the_target_are_judged_apart(doctor, tmp_path):
    (config := tmp_path / "binhouse.toml").write_text("exclued = []")
    code, output = doctor(
        f"mysql://u:hunter2@127.0.0.1:{free_port()}/d", tmp_path, "--config", config
    )
    assert code == 1 and "3 problems" in output
    assert all(words in output for words in ("exclued", "Cannot reach", "neither empty"))


def test_settings_that_would_hold_a_table(doctor, mysql, database, tmp_path):
    mysql.run(b"CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT KEY, x INT)", database)
    (config := tmp_path / "binhouse.toml").write_text(
        "exclude = ['zzz*']\n[tables.a]\nmask_columns = []\nexclude_columns = ['id']\n"
        "[tables.b]\nexclude_columns = ['x']"
    )
    code, output = doctor(mysql.url(database), "--config", config)
    assert code == 1 and f"{database}.a: It would be held" in output, output
    assert "zzz*, in the config, matches no table" in output
    assert "id_1 Int32" in output and "x_2" not in output


@pytest.mark.long
def test_a_topic_and_a_cluster(doctor, mysql, database, kafka):
    mysql.run(b"CREATE TABLE t (id INT PRIMARY KEY)", database)
    source, topic = mysql.url(database), kafka.url(database)
    assert "will create the topic" in doctor(source, topic)[1]
    sync_once(source, topic)
    assert "sync can go on from" in doctor(source, topic)[1]
    with Cluster(2, 1) as cluster:
        code, output = doctor(topic, cluster.url())
        assert code == 0 and "ON CLUSTER" in output and "Distributed" in output, output
        with querying(cluster.url()) as query:
            assert not query("SELECT name FROM system.databases WHERE name LIKE 'binhouse%'")
