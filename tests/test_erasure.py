"""Deleted rows and old values leave the disk, and never come back."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from binhouse import targets
from binhouse.purge import run_purge
from storage import upkeep
from tests.support.mirrors import also_on
from tests.support.service import PATIENCE, run

SECRET = "erase-me"
CONFIG = """
[tables.people]
history_days = 7
partition_by = "id % 2"
rollups.by_name.group_by = ["name"]
"""
BEFORE = f"""
CREATE TABLE people (id INT KEY, name TEXT, note TEXT);
INSERT INTO people VALUES (1, '{SECRET}', ''), (2, '{SECRET}', ''), (3, 'kept', '{SECRET}');
CREATE TABLE keyless SELECT name FROM people; CREATE TABLE dropped SELECT * FROM people;
CREATE TABLE recopied SELECT 1 AS id;
CREATE TABLE keyed (name VARCHAR(20) KEY); INSERT INTO keyed VALUES ('{SECRET}'), ('kept')
"""
ERASING = f"""
INSERT INTO people VALUES (4, '{SECRET}', ''); DELETE FROM people WHERE id IN (1, 4);
UPDATE people SET name = 'renamed' WHERE id = 2; ALTER TABLE people DROP note; DROP TABLE dropped;
DELETE FROM keyless WHERE name != 'kept'; DELETE FROM keyed WHERE name != 'kept'
"""


def traces(mirror):
    """The tables that hold the secret in any column, and the parts that are no longer read."""
    ours = "database IN ('$store', '$store_data')"
    with mirror.reading() as query:
        tables = query(
            f"SELECT database, name FROM system.tables WHERE {ours} AND engine LIKE '%MergeTree'"
        )
        found = f"position(formatRow('RowBinary', *), '{SECRET}')"
        return {
            table.rstrip("_0123456789")
            for database, table in tables
            if query(f"SELECT 1 FROM {database}.{table} WHERE {found} LIMIT 1")
        }


def files_with_secret(folder):
    """Values that are this short and few lie in their files as they are."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if SECRET.encode() in path.read_bytes()]


@also_on("server", "replicas")
def test_purge_with_sync_stopped(mirror):
    mirror.configure(CONFIG)
    mirror.run(BEFORE)
    assert mirror.catch_up() == {}
    mirror.run(ERASING)
    assert mirror.catch_up() == {}
    mirror.run("ALTER TABLE recopied MODIFY id TEXT")
    assert mirror.catch_up() == {}
    assert len(traces(mirror)) >= 5
    assert run_purge(str(mirror.store), ["keyed"]) == 0
    assert "keyed" not in traces(mirror)
    assert "dropped" in traces(mirror)
    is_folder = "://" not in str(mirror.store)
    assert not is_folder or files_with_secret(mirror.store)
    assert run_purge(str(mirror.store), []) == 0
    assert traces(mirror) == set()
    assert not is_folder or files_with_secret(mirror.store) == []
    mirror.assert_equal()
    mirror.run("UPDATE people SET name = 'kept'")
    assert mirror.catch_up() == {}
    assert mirror.query("SELECT * FROM $store_rollups.`$db.people.by_name`") == [["kept", 2]]


@also_on("shards")
def test_purge_while_sync_runs(mirror):
    mirror.run(BEFORE)
    with mirror.running() as sync:
        sync.wait_until_following()
        sync.wait_until_equal(mirror.server, mirror.database)
        mirror.run(ERASING)
        sync.wait_until_equal(mirror.server, mirror.database)
        done = run("purge", mirror.store)
        assert done.returncode == 0, done.stderr
        assert "://" in str(mirror.store) or files_with_secret(mirror.store) == []
        assert traces(mirror) == set()
        mirror.run("INSERT INTO people VALUES (1, 'again')")
        sync.wait_until_equal(mirror.server, mirror.database)


def test_purge_says_that_a_held_table_keeps_its_rows(mirror, caplog):
    mirror.configure('[tables.t]\ntypes.n = "UInt8"')
    mirror.run("CREATE TABLE t (id INT KEY, n INT); INSERT INTO t VALUES (1, 1)")
    assert mirror.catch_up() == {}
    mirror.run("UPDATE t SET n = -1")
    assert mirror.catch_up()
    assert run_purge(str(mirror.store), []) == 1
    assert "t is not wholly purged: readers see it as it was" in caplog.text


def test_dead_rows_and_expired_history_go_in_the_background(mirror, monkeypatch):
    mirror.configure("[tables.t]\nhistory_days = 0.000001")
    mirror.run("CREATE TABLE t (id INT KEY, n INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
    assert mirror.catch_up() == {}
    mirror.run("CREATE TABLE plain SELECT * FROM t; DELETE FROM plain WHERE id < 3")
    mirror.run("UPDATE t SET n = 1; DELETE FROM t WHERE id < 3")
    assert mirror.catch_up() == {}
    stored = "SELECT countIf(_sign != 0) FROM merge('binhouse_data', '^[a-z]+_[0-9]+(_history)?$')"
    assert mirror.query(stored)[0][0] > 10
    monkeypatch.setattr(upkeep, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(upkeep, "_SMALL_BYTES", 0)
    with ExitStack() as stack:
        store, engine = targets.open_store(str(mirror.store), stack)
        store.recover()
        deadline = time.monotonic() + PATIENCE
        while engine.select(stored)[0][0].as_py() != 2:  # The live row of each table.
            assert time.monotonic() < deadline
            time.sleep(0.1)
    mirror.assert_equal()


@pytest.mark.long
def test_no_row_comes_back_under_purges_and_kills(mirror):
    mirror.configure('[tables.t]\npartition_by = "n % 3"')
    mirror.run("CREATE TABLE t (id INT KEY, n INT)")
    with mirror.running() as sync:
        for turn in range(4):
            sync.wait_until_following()
            with ThreadPoolExecutor(1) as pool:
                sync.wait_until_equal(mirror.server, mirror.database)
                purge, n = pool.submit(run, "purge", mirror.store), 0
                while not purge.done():
                    n += 1
                    mirror.run(
                        f"REPLACE INTO t VALUES ({n % 17}, {n + turn}), ({20 + n % 5}, {n});"
                        f" DELETE FROM t WHERE id = {n * 7 % 23}"
                    )
                assert purge.result().returncode == 0
            sync.kill()
            sync.start()
        sync.wait_until_following()
        sync.wait_until_equal(mirror.server, mirror.database)
