"""Each mistake gets one message with the fix, no traceback and no password, and harms no store."""

import signal
import stat

import pytest

from binhouse.demo.child import free_port
from binhouse.demo.mysql_server import MySQLServer
from tests.support.bank import open_bank, transfers
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.service import PATIENCE, Sync, plain_chdb, query, run, sync_once

SECRET = "hunter2"
COMMITS = "SELECT max(version) FROM binhouse.commits"


def refusal(source, target):
    with Sync(source, target, "--once") as sync:
        assert sync.process.wait(PATIENCE) == 1
        [message] = sync.log().splitlines()
    assert message.startswith("binhouse: ") and SECRET not in message
    return message


@pytest.fixture(scope="module")
def users(mysql):
    grants = {
        "no_select": "REPLICATION SLAVE, REPLICATION CLIENT",
        "no_client": "SELECT, REPLICATION SLAVE",
        "no_slave": "SELECT, REPLICATION CLIENT",
    }
    for user, privileges in grants.items():
        mysql.rows(f"CREATE USER {user} IDENTIFIED BY '{SECRET}'")
        mysql.rows(f"GRANT {privileges} ON *.* TO {user}")


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgres://u:{secret}@127.0.0.1/{db}", "must be mysql://"),
        ("u:{secret}@127.0.0.1/{db}", "must be mysql://"),
        ("mysql://u:{secret}@127.0.0.1:port/{db}", "no valid host and port"),
        ("mysql://u:{secret}@127.0.0.1:{port}", "names no database"),
        ("mysql://u:1/{secret}@127.0.0.1:{port}/{db}", "percent-encoded"),
        ("mysql://u:{secret}#@127.0.0.1:{port}/{db}", "percent-encoded"),
        ("mysql://u:{secret}@127.0.0.1:{port}/{db}?sslmode=off", "It takes ssl-mode"),
        ("mysql://u:{secret}@127.0.0.1:{unused}/{db}", "Check the host and port"),
        ("mysql://reader:{secret}@127.0.0.1:{port}/{db}", "Check the user"),
        ("mysql://reader:reader@127.0.0.1:{port}/absent", "has no database `absent`"),
        ("mysql://no_select:{secret}@127.0.0.1:{port}/{db}", "GRANT SELECT, LOCK TABLES ON"),
        ("mysql://no_client:{secret}@127.0.0.1:{port}/{db}", "REPLICATION CLIENT ON *.* TO"),
        ("mysql://no_slave:{secret}@127.0.0.1:{port}/{db}", "GRANT REPLICATION SLAVE"),
    ],
)
def test_a_source_that_cannot_be_read(mysql, database, users, tmp_path, url, advice):
    url = url.format(secret=SECRET, port=mysql.port, db=database, unused=free_port())
    assert advice in refusal(url, tmp_path / "store")
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("--skip-log-bin", "Put log_bin in its configuration"),
        ("--binlog-format=MIXED", "SET PERSIST binlog_format = 'ROW'"),
    ],
)
def test_a_server_that_logs_no_rows(tmp_path, option, advice):
    with MySQLServer(options=[option]) as server, fresh_database(server) as database:
        assert advice in refusal(server.url(database), tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_a_target_that_is_not_a_store(mysql, database, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "neither empty nor a store" in refusal(mysql.url(database), tmp_path)
    assert "must be a folder" in refusal(mysql.url(database), tmp_path / "notes.txt")
    assert "must be a folder" in refusal(mysql.url(database), f"s3://key:{SECRET}@bucket")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    asked = run("query", tmp_path / "absent", "SELECT 1")
    assert asked.returncode == 1 and "There is no store" in asked.stderr
    assert not (tmp_path / "absent").exists()


def test_a_store_that_is_in_use_or_of_another_source(mysql, mysql_gtid, database, tmp_path):
    store = tmp_path / "store"
    open_bank(mysql, database)
    with Sync(mysql.url(database), store) as sync:
        sync.wait_until_equal(mysql, database)
        assert "in use by another binhouse sync" in refusal(mysql.url(database), store)
        sync.stop()
    before = query(store, COMMITS)
    with fresh_database(mysql) as other:
        assert "a target of its own" in refusal(mysql.url(other), store)
    mysql_gtid.rows(f"CREATE DATABASE {database}")
    assert "follows another server" in refusal(mysql_gtid.url(database), store)
    with plain_chdb(store) as read:
        assert read(COMMITS) == before
        assert_equal(mysql, database, read)


def test_query_while_sync_runs(mysql, database, tmp_path):
    store = tmp_path / ("deep-" * 30) / "store"
    mysql.run(b"CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT t VALUE (1, 'a')", database)
    with Sync(mysql.url(database), store) as sync:
        sync.wait_until_equal(mysql, database)
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (store, store / "binhouse.sock")]
        assert modes == [0o700, 0o600]
        sql = f"SELECT * FROM {database}.t"
        assert run("query", store, sql).stdout == "1\ta\n"
        assert run("query", store, sql, "--format", "CSVWithNames").stdout == '"id","v"\n1,"a"\n'
        wrong = run("query", store, "SELECT nothing")
        assert wrong.returncode == 1 and "nothing" in wrong.stderr
        assert "Traceback" not in wrong.stderr
        sync.stop()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_sync_cleanly(mysql, database, tmp_path, number):
    store = tmp_path / "store"
    open_bank(mysql, database)
    with Sync(mysql.url(database), store, env={}) as sync:
        sync.wait_until_equal(mysql, database)
        with transfers(mysql, database):
            first = sync.query(COMMITS)
            sync.wait_until(lambda: sync.query(COMMITS) != first, "a commit")
            sync.process.send_signal(number)
            assert sync.process.wait(PATIENCE) == 0
        assert sync.log().endswith("stopped\n") and "Traceback" not in sync.log()
    assert not (store / "binhouse.sock").exists()
    assert "copied" not in sync_once(mysql.url(database), store)
    with plain_chdb(store) as read:
        assert_equal(mysql, database, read)
