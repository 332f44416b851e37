"""A source that restarts, hangs, loses its binlog, or is not the one that was followed."""

import os
import time

import pytest

from changes.errors import Fatal
from tests.support.in_process import assert_catches_up, catch_up
from tests.support.mariadb_server import MariaDBServer
from tests.support.replication import (
    await_entries,
    diary_load,
    new_server,
    open_diary,
    purge_binlog,
    write_diary,
)
from tests.support.service import Sync, plain_chdb, run, sync_once
from tests.support.switchboard import Switchboard

long = pytest.mark.long
KINDS = ["stock", "gtid", "mariadb"]
every_kind = pytest.mark.parametrize("kind", KINDS)
stock_first = pytest.mark.parametrize(
    "kind", [KINDS[0], *(pytest.param(kind, marks=long) for kind in KINDS[1:])]
)


@pytest.fixture
def server(kind):
    with new_server(kind) as started:
        open_diary(started)
        yield started


def entries(store):
    with plain_chdb(store) as query:
        return int(query("SELECT count() FROM shop.diary")[0][0])


def reset_binlog(server, to=1):
    what = "MASTER" if isinstance(server, MariaDBServer) else "BINARY LOGS AND GTIDS"
    server.rows(f"RESET {what} TO {to}")


@long
@every_kind
def test_restarts_under_load(server, tmp_path):
    with Sync(server.url("shop"), tmp_path) as sync:
        sync.wait_until_equal(server, "shop")
        with diary_load(server):
            for end in server.stop, server.kill, server.kill:
                await_entries(sync)
                end()
                server.start()
            await_entries(sync)
        sync.wait_until_equal(server, "shop")
        assert "again" not in sync.log()


@long
@pytest.mark.parametrize("kind", ["stock", "mariadb"])
def test_a_hung_connection_is_replaced_and_a_quiet_one_is_not(server, tmp_path):
    with Switchboard(server) as address, Sync(address.url("shop"), tmp_path) as sync:
        sync.wait_until_equal(server, "shop")
        time.sleep(17)
        assert "retrying" not in sync.log()
        address.silence()
        write_diary(server)
        sync.wait_until(lambda: "sent no heartbeat" in sync.log(), "the silence to be noticed", 60)
        sync.wait_until_equal(server, "shop")


@stock_first
def test_a_purged_binlog_is_copied_again_while_readers_keep_the_old_rows(server, tmp_path):
    assert_catches_up(server, "shop", tmp_path)
    write_diary(server)
    server.run(b"DROP TABLE tally; CREATE TABLE fresh (id INT PRIMARY KEY) SELECT 1 AS id", "shop")
    purge_binlog(server)
    with server.connect("shop") as blocker:
        blocker.query("LOCK TABLES diary WRITE")
        with Sync(server.url("shop"), tmp_path) as sync:
            sync.wait_until(lambda: "diary will be copied again: MySQL has purged" in sync.log())
            for _ in range(10):
                assert sync.query("SELECT toInt32(count()) FROM shop.diary") == [[1]]
                time.sleep(0.1)
            blocker.query("UNLOCK TABLES")
            sync.wait_until_equal(server, "shop")


@long
@pytest.mark.parametrize("kind", ["gtid", "mariadb"])
def test_a_purge_of_nothing_new_costs_no_copy(server, tmp_path, caplog):
    assert_catches_up(server, "shop", tmp_path)
    purge_binlog(server)
    write_diary(server)
    assert_catches_up(server, "shop", tmp_path)
    assert "again" not in caplog.text


@stock_first
def test_a_reset_binlog_is_refused_until_told_to_start_over(server, tmp_path):
    assert_catches_up(server, "shop", tmp_path)
    time.sleep(1)  # Files of one name are told apart by the second in which they were begun.
    reset_binlog(server)
    for count in 0, 30:  # Then the new binlog is longer, and has all the old GTIDs.
        write_diary(server, count)
        with pytest.raises(Fatal, match=r"lacks transactions.*reset.*--start-over"):
            catch_up(server.url("shop"), tmp_path)
    assert entries(tmp_path) == 1
    assert_catches_up(server, "shop", tmp_path, start_over=True)
    write_diary(server)
    assert_catches_up(server, "shop", tmp_path)


@long
@every_kind
def test_a_reset_that_looks_like_a_purge_is_not_followed_by_gtid(server, tmp_path):
    assert_catches_up(server, "shop", tmp_path)
    reset_binlog(server, to=50)
    write_diary(server, 30)
    assert_catches_up(server, "shop", tmp_path)


@long
@every_kind
def test_a_reset_while_following_stops_sync(server, tmp_path):
    with Sync(server.url("shop"), tmp_path) as sync:
        sync.wait_until_equal(server, "shop")
        reset_binlog(server)
        write_diary(server, 30)
        assert sync.process.wait(60) == 1
        assert "lacks transactions" in sync.log()


@long
@every_kind
def test_a_binlog_cut_short_by_a_power_failure_is_refused(server, tmp_path):
    file, size, *_ = server.rows("SHOW BINARY LOGS")[-1]
    write_diary(server)
    assert_catches_up(server, "shop", tmp_path)
    server.stop()
    os.truncate(server.folder / "data" / file, size)
    server.start()
    write_diary(server, 10)
    with pytest.raises(Fatal, match="its binlog does not reach"):
        catch_up(server.url("shop"), tmp_path)


@long
@pytest.mark.parametrize(
    ("kind", "other_kind", "reason"),
    [
        ("stock", "stock", "follows another server"),
        ("gtid", "gtid", "lacks transactions"),
        ("gtid", "mariadb", "lacks transactions"),
        ("mariadb", "gtid", "lacks transactions"),
        ("mariadb", "mariadb", "lacks transactions"),
        ("mariadb", "namesake", "is not the file that was read"),
    ],
)
def test_another_server_at_the_same_address_is_refused(server, other_kind, reason, tmp_path):
    assert_catches_up(server, "shop", tmp_path)
    server.kill()
    time.sleep(1)
    other = MariaDBServer(server.options) if other_kind == "namesake" else new_server(other_kind)
    other.port = server.port
    with other:
        open_diary(other)
        write_diary(other, 30)
        refused = run("sync", other.url("shop"), tmp_path, "--once")
        assert refused.returncode == 1
        assert reason in refused.stderr and "Traceback" not in refused.stderr
        assert entries(tmp_path) == 1
        sync_once(other.url("shop"), tmp_path, "--start-over")
        write_diary(other)
        assert_catches_up(other, "shop", tmp_path)
