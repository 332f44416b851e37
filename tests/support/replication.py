"""Replicas, and a load in which a transaction that is lost or applied twice shows."""

import itertools
import threading
from contextlib import contextmanager, suppress

import pymysql

from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from tests.support.mariadb_server import MariaDBServer

_SERVER_IDS = itertools.count(100)


def new_server(kind, *options):
    """Of the kind "stock", "gtid", "mariadb", or a version with GTIDs; fit to be a replica."""
    options = [f"--server-id={next(_SERVER_IDS)}", "--relay-log=relay", *options]
    if kind == "mariadb":
        return MariaDBServer(["--log-slave-updates", *options])
    if kind == "stock":
        return MySQLServer(options=options)
    return MySQLServer("8.4" if kind == "gtid" else kind, [*GTID_OPTIONS, *options])


def replicate(replica, primary):
    if isinstance(replica, MariaDBServer):
        word, how = "MASTER", "MASTER_USE_GTID = current_pos"
    else:
        [(has_gtids,)] = replica.rows("SELECT @@gtid_mode = 'ON'")
        word, how = "SOURCE", f"SOURCE_SSL = 1, SOURCE_AUTO_POSITION = {has_gtids}"
    replica.rows(
        f"CHANGE {'MASTER' if word == 'MASTER' else 'REPLICATION SOURCE'} TO"
        f" {word}_HOST = '127.0.0.1', {word}_PORT = {primary.port},"
        f" {word}_USER = 'reader', {word}_PASSWORD = 'reader', {how}"
    )
    replica.rows("START REPLICA")


def await_replica(replica, primary):
    mariadb = isinstance(primary, MariaDBServer)
    file, offset, *_ = primary.rows("SHOW BINARY LOGS")[-1]
    wait = "MASTER_POS_WAIT" if mariadb else "SOURCE_POS_WAIT"
    [(waited,)] = replica.rows(f"SELECT {wait}(%s, %s, 120)", [file, offset])
    assert waited is not None and waited >= 0, replica.rows("SHOW REPLICA STATUS")


def purge_binlog(server):
    """All that has been logged so far."""
    server.rows("FLUSH BINARY LOGS")
    last = server.rows("SHOW BINARY LOGS")[-1][0]
    # MariaDB keeps a file until InnoDB has flushed what is in it.
    for _ in range(600):
        server.rows("PURGE BINARY LOGS TO %s", [last])
        if len(server.rows("SHOW BINARY LOGS")) == 1:
            return
        server.rows("DO SLEEP(0.1)")
    raise AssertionError("the binlog could not be purged")


def open_diary(server, database="shop"):
    server.rows(f"CREATE DATABASE IF NOT EXISTS {database}")
    server.run(
        b"CREATE TABLE diary (n INT); CREATE TABLE tally (id INT PRIMARY KEY, n INT);"
        b"INSERT INTO diary VALUES (0); INSERT INTO tally VALUES (0, 0)",
        database,
    )


def write_diary(server, count=3, database="shop"):
    with server.connect(database) as connection, connection.cursor() as cursor:
        for number in range(count):
            _write(cursor, number, None)


@contextmanager
def diary_load(server, database="shop", tag=None):
    """Keeps writing until the block ends. With `tag`, every third GTID has it."""
    done, failures = threading.Event(), []

    def keep_writing():
        numbers = itertools.count()
        try:
            while not done.wait(0.02):
                # MySQL may be down for a while, on purpose.
                with (
                    suppress(pymysql.OperationalError, pymysql.InterfaceError),
                    server.connect(database) as connection,
                ):
                    while not done.wait(0.004):
                        _write(connection.cursor(), next(numbers), tag)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures


def await_entries(sync, more=100, database="shop"):
    """Until the view of the diary has grown by that much."""

    def entries():
        tables = f"system.tables WHERE database = '{database}' AND name = 'diary'"
        exists = sync.query(f"SELECT name FROM {tables}")
        return int(sync.query(f"SELECT count() FROM {database}.diary")[0][0]) if exists else 0

    wanted = entries() + more
    sync.wait_until(lambda: entries() >= wanted, "more rows", 120)


def _write(cursor, number, tag):
    if tag:
        cursor.execute("SET gtid_next = %s", ["AUTOMATIC" if number % 3 else f"AUTOMATIC:{tag}"])
    cursor.execute("BEGIN")
    cursor.execute("INSERT INTO diary VALUES (%s)", [number % 7])  # It has no key.
    cursor.execute(
        "INSERT INTO tally (id, n) VALUES (%s, 1) ON DUPLICATE KEY UPDATE n = n + 1", [number % 50]
    )
    cursor.execute("COMMIT")
