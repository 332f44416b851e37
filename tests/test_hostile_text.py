"""Text from MySQL stays text in every statement and log line, and passwords stay out of both."""

import subprocess
from contextlib import suppress
from urllib.parse import quote

import pymysql
import pytest

from ingest.mysql.connection import quoted
from tests.support.clickhouse_servers import Front, querying
from tests.support.compare import assert_equal
from tests.support.kafka_streams import Topic
from tests.support.service import Sync, plain_chdb, run, sync_once
from tests.support.watching import Port

TEXTS = (
    "'); DROP DATABASE binhouse; --",
    '`x` FROM y /* \\` " \\',
    "{w:UInt64} {{0}} {x",
    "%s %(a)s ? $1 $$ $a$",
    "a\nb\r\t\x1b[31m\u202e[red]",
    "<script>alert(1)</script>",
    "; FORMAT CSV INTO OUTFILE 'x' #",
    "../../x%2F.sql",
)
DATABASE = "d'`\"\\{x:y}%s?\n\x1b[0m.b"
PASSWORD = "Zebra:/@'9q"


def statements_before_copy(text):
    name = quoted(text)
    columns = f"{name} VARCHAR(60) DEFAULT @ PRIMARY KEY, e ENUM(@, 'z')"
    yield f"CREATE TABLE {name} ({columns}) COMMENT @"
    yield f"INSERT INTO {name} (e) VALUES (@)"


def statements_after_copy(text):
    name, child, added = quoted(text), quoted(f"c{text}"), quoted(f"n{text}")
    yield f"ALTER TABLE {name} ADD {added} VARCHAR(60) NOT NULL DEFAULT @, ADD s SET(@) DEFAULT @"
    yield f"CREATE TABLE {child} ({name} VARCHAR(60) COLLATE utf8mb4_0900_bin, v TEXT)"
    yield f"INSERT INTO {child} VALUES (@, @), (@, @)"
    yield f"DELETE FROM {child} LIMIT 1"
    yield "SET binlog_row_image = MINIMAL"
    yield f"UPDATE {name} SET e = 'z'"
    yield "SET binlog_row_image = FULL"
    yield f"ALTER TABLE {child} MODIFY v VARCHAR(99)"


def execute(mysql, statements):
    with mysql.connect(DATABASE) as connection:
        for text in TEXTS:
            for statement in statements(text):
                connection.query(statement.replace("@", connection.escape(text)))


@pytest.fixture
def hostile_source(mysql):
    mysql.rows(f"CREATE DATABASE {quoted(DATABASE)}")
    yield mysql.url(quote(DATABASE, safe=""))
    mysql.rows(f"DROP DATABASE {quoted(DATABASE)}")


@pytest.mark.parametrize("route", ["folder", pytest.param("server", marks=pytest.mark.long)])
def test_names_labels_defaults_and_values(mysql, hostile_source, tmp_path, route, request):
    target, reading = tmp_path / "store", plain_chdb
    if route == "server":
        front = Front().__enter__()
        request.addfinalizer(lambda: front.__exit__(None, None, None))
        target, reading = front.url(), querying
    source, log = hostile_source, ""
    for statements in statements_before_copy, statements_after_copy:
        execute(mysql, statements)
        log += sync_once(source, target)
        with reading(target) as query:
            assert_equal(mysql, DATABASE, query)
    assert "<script>" in log
    assert all(line[:2] == "20" and line.isprintable() for line in log.split("\n")[:-1])
    verified = run("verify", source, target)
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert (verified.stdout + verified.stderr).replace("\n", "").isprintable()


def test_names_in_metrics_and_status(mysql, hostile_source, tmp_path):
    execute(mysql, statements_before_copy)
    port = Port()
    with Sync(hostile_source, tmp_path, *port.options) as sync:
        sync.wait_until(port.is_ready)
        states = [s.labels for s in port.samples() if s.name == "binhouse_table_state"]
        assert {(labels["database"], labels["table"]) for labels in states} == {
            (DATABASE, text) for text in TEXTS
        }
        assert {table["table"] for table in port.status()["tables"]} == {*TEXTS}
        printed = run("status", tmp_path).stdout
    assert "[red]" in printed and printed.replace("\n", "").isprintable()


def test_no_password_is_shown_or_stored(mysql, database, kafka, tmp_path):
    user = f"u{database}"
    mysql.rows(f"CREATE USER {user} IDENTIFIED BY %s", [PASSWORD])
    mysql.rows(f"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}")
    mysql.run(b"CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 AS id", database)
    secret = quote(PASSWORD, safe="")
    source = mysql.url(database).replace("reader:reader", f"{user}:{secret}")
    with Topic(kafka) as topic:
        printed = sync_once(source, tmp_path / "store") + sync_once(source, topic.url)
        assert b"Zebra" not in repr(topic.read()).encode()
    port = Port()
    with Sync(source, tmp_path / "store", *port.options) as sync:
        sync.wait_until(port.is_ready)
        dumps = "SELECT id FROM information_schema.processlist WHERE user = %s AND command LIKE %s"

        def has_failed():
            for [dump] in mysql.rows(dumps, [user, "Binlog%"]):
                with suppress(pymysql.OperationalError):  # One of an earlier run has just ended.
                    mysql.rows(f"KILL {dump}")
            return port.status()["last_error"]

        sync.wait_until(has_failed, "an error in the status")
        printed += port.get("/metrics")[1] + port.get("/status.json")[1] + sync.log()
    for wrong in (
        (source + "x", tmp_path / "other"),
        (source.replace(user, "nobody"), tmp_path / "other"),
        (source.replace("mysql://", "mysq://"), tmp_path / "other"),
        (source.replace("mysql://", ""), tmp_path / "other"),
        (tmp_path / "other", source),
        (source, source),
        (source, f"clickhouse://u:{secret}@127.0.0.1:port"),
        (source, f"kafka://u:{secret}@{kafka.address}/t"),
        (source, tmp_path / "other", source),
    ):
        with Sync(*map(str, wrong), "--once") as sync:
            assert sync.process.wait(120) != 0
            printed += sync.log()
    assert "Zebra" not in printed and "Traceback" not in printed
    with plain_chdb(tmp_path / "store") as query:
        books = "merge('binhouse', '')"
        assert query(
            f"SELECT count() > 0, countIf(toString(tuple(*)) LIKE '%Zebra%') FROM {books}"
        ) == [[1, 0]]
    assert subprocess.run(["grep", "-rq", "Zebra", tmp_path]).returncode == 1
