"""A query never sees part of a transaction: not while sync writes, and not after kill -9."""

import random
import time

import pytest

from changes.errors import Fatal
from tests.support.bank import TOTAL, open_bank, read_totals, transfers
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.service import Sync, plain_chdb, sync_once


@pytest.fixture(scope="class")
def busy_bank(mysql, tmp_path_factory):
    with fresh_database(mysql) as database:
        open_bank(mysql, database)
        with Sync(mysql.url(database), tmp_path_factory.mktemp("bank") / "store") as sync:
            sync.wait_until_equal(mysql, database)
            with transfers(mysql, database):
                yield database, sync
            sync.wait_until_equal(mysql, database)


def watermark(sync):
    return sync.query("SELECT max(version) FROM binhouse.commits")[0][0]


def across_commits(sync, count, read):
    """Everything that `read` returned while `count` more commits were seen."""
    seen, results = set(), []

    def enough():
        results.extend(read())
        seen.add(watermark(sync))
        return len(seen) > count

    sync.wait_until(enough, "commits")
    return results


def stored_tables(query):
    names = query(
        "SELECT name FROM system.tables WHERE database = 'binhouse_data' AND engine != 'View'"
    )
    return [f"binhouse_data.{name}" for (name,) in names]


def plain_final_total(query):
    sums = (f"(SELECT sum(balance_3) FROM {t} FINAL WHERE _sign > 0)" for t in stored_tables(query))
    return int(query(f"SELECT {' + '.join(sums)}")[0][0])


class TestWhileSyncWrites:
    def test_readers_see_whole_transactions(self, busy_bank):
        database, sync = busy_bank
        assert set(across_commits(sync, 40, lambda: read_totals(sync.query, database))) == {TOTAL}

    def test_plain_final_does_not(self, busy_bank):
        _, sync = busy_bank
        sync.wait_until(lambda: plain_final_total(sync.query) != TOTAL, "a torn read", 120)

    def test_the_watermark_is_read_once_and_before_the_parts(self, busy_bank):
        """The setting makes commits fall between the steps of planning a query."""
        database, sync = busy_bank
        slowly = " SETTINGS merge_tree_storage_snapshot_sleep_ms = 150"
        totals = across_commits(sync, 3, lambda: read_totals(sync.query, database, slowly))
        assert set(totals) == {TOTAL}

    def test_a_single_view_would_pin_the_parts_first(self, busy_bank):
        _, sync = busy_bank
        sums = (
            f"(SELECT sum(balance_3) FROM {table} FINAL"
            " PREWHERE _version <= (SELECT max(version) FROM binhouse.commits)"
            " WHERE _sign > 0 AND NOT ignore(_version))"
            for table in stored_tables(sync.query)
        )
        sql = f"SELECT {' + '.join(sums)} SETTINGS merge_tree_storage_snapshot_sleep_ms = 150"
        sync.wait_until(lambda: int(sync.query(sql)[0][0]) != TOTAL, "a torn read", 120)

    def test_a_slow_subquery_before_a_second_view_is_not_too_old(self, busy_bank):
        """INSERT is never retried for the user, so a refusal would show."""
        database, sync = busy_bank
        sync.query("CREATE TABLE default.totals (total Int64) ENGINE = Memory")
        sync.query(
            "INSERT INTO default.totals SELECT"
            f" (SELECT sum(balance) + sleep(3) FROM {database}.checking) + (SELECT sleep(2))"
            f" + (SELECT sum(balance) FROM {database}.savings)"
        )
        assert int(sync.query("SELECT total FROM default.totals")[0][0]) == TOTAL

    def test_a_watermark_from_before_a_fold_is_refused(self, busy_bank):
        _, sync = busy_bank
        [[inner]] = sync.query(
            "SELECT name FROM system.tables WHERE database = 'binhouse_data'"
            " AND name LIKE 'savings%from%'"
        )
        at_present = f"binhouse_data.{inner}(_binhouse_watermark = {watermark(sync)})"
        old = f"SELECT sum(balance_3) FROM {at_present}"

        def refused():
            try:
                sync.query(old)
            except Fatal as error:
                assert "snapshot too old" in str(error)
                return True
            return False

        sync.wait_until(refused, "the fold to pass the watermark")

    @pytest.mark.parametrize(
        "setting",
        [
            "do_not_merge_across_partitions_select_final = 1",
            "apply_prewhere_after_final = 1",
            "optimize_move_to_prewhere_if_final = 1",
            "enable_vertical_final = 0",
        ],
    )
    @pytest.mark.parametrize("readonly", [0, 1])
    def test_a_readers_settings_never_change_the_answer(self, busy_bank, setting, readonly):
        database, sync = busy_bank

        def query(sql):
            return sync.query(f"SET {setting}, readonly = {readonly}; {sql}")

        try:
            totals = across_commits(sync, 4, lambda: read_totals(query, database))
        except Fatal as error:
            assert readonly and "this view needs the settings" in str(error)
        else:
            assert set(totals) == {TOTAL}


@pytest.mark.parametrize("kills", [8, pytest.param(60, marks=pytest.mark.long)])
def test_the_folder_is_whole_after_each_kill(mysql, database, tmp_path, kills):
    open_bank(mysql, database)
    chance = random.Random(kills)
    with Sync(mysql.url(database), tmp_path / "store") as sync:
        sync.wait_until_equal(mysql, database)
        with transfers(mysql, database):
            for _ in range(kills):
                across_commits(sync, 2, lambda: read_totals(sync.query, database))
                time.sleep(chance.random() / 4)
                sync.kill()
                with plain_chdb(sync.target) as query:
                    assert set(read_totals(query, database)) == {TOTAL}
                    for table in stored_tables(query):
                        query(f"OPTIMIZE TABLE {table} FINAL")
                    assert set(read_totals(query, database)) == {TOTAL}
                sync.start()
                sync.wait_until_following()
        sync.wait_until_equal(mysql, database)


def test_a_transaction_cut_short_by_a_kill_is_not_seen_and_then_arrives(mysql, database, tmp_path):
    """It is large enough to be staged in several inserts before its end is read."""
    store = tmp_path / "store"
    mysql.rows(f"CREATE TABLE {database}.page (id INT PRIMARY KEY, body MEDIUMTEXT)")
    sync_once(mysql.url(database), store)
    mysql.run(
        b"INSERT INTO page WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s"
        b" WHERE n < 900) SELECT n, REPEAT(MD5(n), 12000) FROM s",
        database,
    )
    staged = "SELECT count() FROM binhouse_data.page_1"
    with Sync(mysql.url(database), store) as sync:
        sync.wait_until_following()
        sync.wait_until(lambda: int(sync.query(staged)[0][0]), "rows to be staged")
        sync.kill()
    with plain_chdb(store) as query:
        assert int(query(staged)[0][0]) > 0
        assert int(query(f"SELECT count() FROM {database}.page")[0][0]) in (0, 900)
    sync_once(mysql.url(database), store)
    with plain_chdb(store) as query:
        assert int(query(f"SELECT count() FROM {database}.page")[0][0]) == 900
        mysql.rows(f"UPDATE {database}.page SET body = MD5(body)")
    sync_once(mysql.url(database), store)
    with plain_chdb(store) as query:
        assert_equal(mysql, database, query)
