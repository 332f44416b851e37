"""The copy: ranges over any key, under writes, and going on from the middle of a table."""

import random
import threading
from contextlib import closing, contextmanager, suppress

import pymysql
import pytest

from changes.messages import Copied
from ingest.copy import ranges, readers
from ingest.source import MysqlSource
from storage.store import Store
from tests.support.databases import fresh_database
from tests.support.in_process import assert_catches_up, catch_up
from tests.support.service import plain_chdb

ROWS = 600

# The key's columns and index, and its values for the row number n.
KEYS = {
    "dense": ("k INT, PRIMARY KEY (k)", "n"),
    "sparse": ("k BIGINT, PRIMARY KEY (k)", "IF(n < 200, n, n * n * n * n * n * n) - 100"),
    "top": ("k BIGINT UNSIGNED, PRIMARY KEY (k)", "18446744073709551615 - n"),
    "composite": (
        "k DATE, l VARCHAR(9), m DECIMAL(5,2), PRIMARY KEY (k, l, m)",
        "'2020-01-01' + INTERVAL n % 3 DAY, ELT(1 + n % 5, 'a', 'B', 'ç', '', 'Z'), n / 100",
    ),
    "caseless": (
        "k VARCHAR(40), PRIMARY KEY (k)",
        "CONCAT(ELT(1 + n % 6, 'a', 'Á', 'b', 'ß', '🦉', '\\\\'), n)",
    ),
    "latin1": (
        "k CHAR(9) CHARSET latin1 COLLATE latin1_german2_ci, PRIMARY KEY (k)",
        "CONCAT(ELT(1 + n % 4, 'ä', 'af', 'AD', '€'), n)",
    ),
    "gbk": ("k VARCHAR(9) CHARSET gbk, PRIMARY KEY (k)", "CONCAT(ELT(1 + n % 2, '数', '据'), n)"),
    "bytes": ("k BINARY(16), PRIMARY KEY (k)", "UNHEX(MD5(n))"),
    "moment": ("k TIMESTAMP(3), PRIMARY KEY (k)", "FROM_UNIXTIME(1700000000 + n * 977.125)"),
    "descending": ("k INT, l INT, PRIMARY KEY (k DESC, l)", "n % 40, n"),
    "prefix": ("k TEXT, PRIMARY KEY (k(12))", "CONCAT(MD5(n), 'tail')"),
    "labels": ("k ENUM('z', 'a'), l INT, PRIMARY KEY (k, l)", "1 + n % 2, n"),
    "unique_only": ("k INT NOT NULL, UNIQUE (k)", "n * 7"),
    "keyless": ("k INT", "n % 10"),
}


@pytest.fixture
def small_ranges(monkeypatch):
    for module in ranges, readers:
        monkeypatch.setattr(module, "RANGE_ROWS", 40)


def fill(server, database, table):
    columns, values = KEYS[table]
    server.run(
        f"CREATE TABLE {table} (n INT, v INT, {columns}); INSERT INTO {table}"
        f" WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n + 1 < {ROWS})"
        f" SELECT n, 0, {values} FROM s".encode(),
        database,
    )


@contextmanager
def writes(server, database, tables, threads=2):
    """Updates, deletes, inserts and changes of key, until the block ends."""
    done = threading.Event()

    def write(chance):
        with server.connect(database) as connection, connection.cursor() as cursor:
            while not done.wait(0.001):
                table, n = chance.choice(tables), chance.randrange(ROWS)
                cursor.execute("BEGIN")
                with suppress(pymysql.OperationalError):  # A deadlock.
                    cursor.execute(f"UPDATE {table} SET v = v + 1 WHERE n = {n}")
                    cursor.execute(f"DELETE FROM {table} WHERE n = {chance.randrange(ROWS)}")
                    cursor.execute(
                        f"INSERT IGNORE INTO {table} SELECT n, 0, {KEYS[table][1]}"
                        f" FROM (SELECT {chance.randrange(ROWS)} AS n) AS s"
                    )
                cursor.execute("COMMIT")

    writers = [threading.Thread(target=write, args=[random.Random(n)]) for n in range(threads)]
    for writer in writers:
        writer.start()
    try:
        yield
    finally:
        done.set()
        for writer in writers:
            writer.join()


def test_ranges_cover_each_row_once_for_any_key(mysql, database, small_ranges):
    for table in KEYS:
        fill(mysql, database, table)
    pieces = {}
    with closing(MysqlSource(mysql.url(database), once=True)) as source:
        for message in source.read(None):
            if isinstance(message, Copied):
                pieces.setdefault(message.stored.rpartition("_")[0], []).append(message.rows)
    for table in KEYS:
        numbers = [n for rows in pieces[table] for n in rows["n_1"].to_pylist()]
        assert sorted(numbers) == list(range(ROWS)), table
        in_one_piece = table in ("prefix", "labels", "keyless")
        assert in_one_piece or len(pieces[table]) >= 10, table


@pytest.mark.parametrize("server", ["mysql", "mysql_gtid"])
def test_a_copy_under_writes_ends_equal(request, server, small_ranges, tmp_path):
    """The delay keeps transactions in the binlog and out of InnoDB's sight for long."""
    server = request.getfixturevalue(server)
    with fresh_database(server) as database:
        for table in KEYS:
            fill(server, database, table)
        server.rows("SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 20000")
        try:
            with writes(server, database, list(KEYS)):
                assert catch_up(server.url(database), tmp_path / "store") == {}
        finally:
            server.rows("SET GLOBAL sync_binlog = 0, GLOBAL binlog_group_commit_sync_delay = 0")
        assert_catches_up(server, database, tmp_path / "store")


@pytest.mark.parametrize("table", ["dense", "composite", "bytes"])
def test_a_copy_goes_on_from_the_middle_and_shows_only_when_complete(
    mysql, database, small_ranges, monkeypatch, tmp_path, table
):
    fill(mysql, database, table)
    store, apply, copied = tmp_path / "store", Store.apply, []

    def stop_halfway(self, message):
        if isinstance(message, Copied):
            if sum(copied) > ROWS * 2 // 3:
                self.flush()
                raise KeyboardInterrupt
            copied.append(len(message.rows))
        apply(self, message)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "apply", stop_halfway)
        catch_up(mysql.url(database), store)
    with plain_chdb(store) as query:
        assert query(f"SELECT name FROM system.tables WHERE database = '{database}'") == []
    mysql.rows(f"DELETE FROM {database}.{table} WHERE n % 50 = 0")
    resumed = []

    def count(self, message):
        resumed.append(len(message.rows) if isinstance(message, Copied) else 0)
        apply(self, message)

    monkeypatch.setattr(Store, "apply", count)
    assert_catches_up(mysql, database, store)
    assert 0 < sum(resumed) < ROWS * 0.9


def test_cascades_and_partial_images_during_a_copy(mysql, database, small_ranges, tmp_path):
    """Neither can be laid over ranges that were read at no one position."""
    fill(mysql, database, "dense")
    mysql.run(
        b"CREATE TABLE child (id INT PRIMARY KEY, k INT, v INT, w INT,"
        b" FOREIGN KEY (k) REFERENCES dense (k) ON DELETE CASCADE);"
        b" INSERT INTO child SELECT n, k, 0, n FROM dense",
        database,
    )
    apply, rounds = Store.apply, iter(range(0, ROWS, 7))

    def meddle(self, message):
        if isinstance(message, Copied) and (n := next(rounds, None)) is not None:
            with mysql.connect(database) as connection, connection.cursor() as cursor:
                cursor.execute("SET binlog_row_image = MINIMAL")
                cursor.execute(f"DELETE FROM dense WHERE k IN ({n}, {ROWS - n})")
                cursor.execute("UPDATE child SET v = v + 1 WHERE id % 9 = 0")
        apply(self, message)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "apply", meddle)
        assert catch_up(mysql.url(database), tmp_path / "store") == {}
    assert_catches_up(mysql, database, tmp_path / "store")
