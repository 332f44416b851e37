"""Rows and tables are read again on request, through the one writer."""

import datetime
import decimal
from contextlib import ExitStack

import pytest

from binhouse.requests import read_again
from changes.schema import Name
from tests.support.bank import TOTAL, open_bank, read_totals, transfers
from tests.support.compare import assert_equal, differences
from tests.support.databases import rows_fetched
from tests.support.kafka_streams import Topic
from tests.support.service import Sync, plain_chdb, sync_once

# The type of a key, three values in SQL, and the same as a client has them.
KEYS = {
    "BIGINT UNSIGNED": (["1", "2", "18446744073709551615"], ["1", "2", str(2**64 - 1)]),
    "DECIMAL(9,8)": (["0", "1e-8", "-2"], [decimal.Decimal(v) for v in ("0", "1e-8", "-2")]),
    "VARCHAR(9) CHARSET latin1": (["'é'", "'it''s'", "''"], ["é", "it's", ""]),
    "VARBINARY(9)": (["X'00'", "X'FF27'", "X''"], [b"\0", b"\xff'", b""]),
    "DATE": (
        ["'1000-01-01'", "'2024-02-29'", "'9999-12-31'"],
        ["1000-01-01", "2024-02-29", "9999-12-31"],
    ),
    "DATETIME(6)": (
        [f"'2020-01-01 00:00:00.00000{n}'" for n in (1, 2, 3)],
        [datetime.datetime(2020, 1, 1, microsecond=n) for n in (1, 2, 3)],
    ),
    "TIME(1)": (
        ["'-838:00:00.5'", "'00:00:00'", "'25:01:02'"],
        [datetime.timedelta(seconds=s) for s in (-838 * 3600 - 0.5, 0, 90062)],
    ),
    "ENUM('2','1','x')": (["'1'", "'2'", "'x'"], ["1", "2", "x"]),
}


def unlogged(mysql, database, script):
    mysql.run(f"SET sql_log_bin = 0; {script}".encode(), database)


def test_rows_are_mended_by_keys_of_each_kind_without_a_new_copy(mysql, database, tmp_path):
    store, wanted, damage = str(tmp_path / "store"), {}, ""
    for number, (kind, ((changed, extra, missing), values)) in enumerate(KEYS.items()):
        table = f"t{number}"
        mysql.run(
            f"CREATE TABLE {table} (v DECIMAL(5,2) NOT NULL, k {kind}, n INT, PRIMARY KEY (n, k));"
            f" INSERT INTO {table} VALUES (1, {changed}, 7), (2, {extra}, 7),"
            f" (3, {extra}, 8)".encode(),
            database,
        )
        damage += (
            f"UPDATE {table} SET v = 9 WHERE v = 1; DELETE FROM {table} WHERE v = 2;"
            f" INSERT INTO {table} VALUES (4, {missing}, 7);"
        )
        wanted[Name(database, table)] = [(7, value) for value in values]
    sync_once(mysql.url(database), store)
    unlogged(mysql, database, damage)
    with plain_chdb(store) as query:
        assert len(differences(mysql, database, query)) == len(KEYS)
    logs = []
    undone = read_again(
        store, wanted, "a test", lambda: logs.append(sync_once(mysql.url(database), store))
    )
    assert undone == {}
    assert "copied" not in logs[0]
    with plain_chdb(store) as query:
        assert_equal(mysql, database, query)


@pytest.mark.parametrize("through_kafka", [False, True])
def test_a_repair_under_load_keeps_transactions_whole(
    request, mysql, database, tmp_path, through_kafka
):
    """Rows that change between the reading and the sending would be set back, and money lost."""
    open_bank(mysql, database)
    mysql.rows(f"ALTER TABLE {database}.checking DROP PRIMARY KEY, ADD PRIMARY KEY (owner)")
    store, origin = str(tmp_path / "store"), mysql.url(database)
    with ExitStack() as stack:
        if through_kafka:
            topic = Topic(request.getfixturevalue("kafka")).url
            stack.enter_context(Sync(origin, topic))
            origin = topic
        sync = stack.enter_context(Sync(origin, store))
        sync.wait_until_equal(mysql, database)
        every_account = {Name(database, "checking"): [(owner,) for owner in range(200)]}
        with transfers(mysql, database):
            for _ in range(3):
                assert read_again(store, every_account, "a test") == {}
                assert set(read_totals(sync.query, database)) == {TOTAL}
        sync.wait_until_equal(mysql, database)
        stored = "SELECT name FROM system.tables WHERE match(name, '^checking_[0-9]+$')"
        assert sync.query(stored) in ([["checking_1"]], [["checking_2"]])

        unlogged(mysql, database, "UPDATE savings SET balance = 0")
        before = rows_fetched(mysql, database)
        assert read_again(store, {Name(database, "savings"): None}, "a test") == {}
        assert 200 <= rows_fetched(mysql, database) - before <= 402
        assert_equal(mysql, database, sync.query)


def test_a_request_that_no_sync_answers_waits_for_one(mysql, database, tmp_path):
    store = str(tmp_path / "store")
    mysql.run(b"CREATE TABLE t (v INT); INSERT INTO t VALUES (1), (1)", database)
    sync_once(mysql.url(database), store)
    unlogged(mysql, database, "DELETE FROM t LIMIT 1")
    name = Name(database, "t")
    assert "no sync" in read_again(store, {name: [(1,)]}, "a test")[name]
    assert "will be copied again: a test" in sync_once(mysql.url(database), store)
    assert "copied" not in sync_once(mysql.url(database), store)
    with plain_chdb(store) as query:
        assert_equal(mysql, database, query)
