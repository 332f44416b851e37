"""Replicas as sources, and going on from another server of the same replica set."""

from contextlib import closing

import pytest

from changes.errors import Fatal, Unavailable
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Connection
from ingest.mysql.server import Server
from tests.support.databases import rows_fetched
from tests.support.in_process import assert_catches_up, catch_up
from tests.support.replication import (
    await_entries,
    await_replica,
    diary_load,
    new_server,
    open_diary,
    purge_binlog,
    replicate,
    write_diary,
)
from tests.support.service import Sync
from tests.support.switchboard import Switchboard

long = pytest.mark.long
with_gtids = pytest.mark.parametrize("kind", ["gtid", "mariadb"])


@pytest.fixture
def pair(kind):
    with new_server(kind) as primary, new_server(kind) as replica:
        replica.rows("FLUSH BINARY LOGS")  # So that no position is the same on both.
        replicate(replica, primary)
        open_diary(primary)
        await_replica(replica, primary)
        yield primary, replica


def assert_goes_on(server, store):
    """Without reading a table."""
    fetched = rows_fetched(server, "shop")
    assert catch_up(server.url("shop"), store) == {}
    assert rows_fetched(server, "shop") == fetched
    assert_catches_up(server, "shop", store)


@pytest.mark.parametrize(
    "kind", ["gtid", *(pytest.param(kind, marks=long) for kind in ("8.0", "9.6", "mariadb"))]
)
def test_failover_under_load_loses_and_doubles_nothing(kind, pair, tmp_path):
    primary, replica = pair
    tag = "night_shift" if kind in ("gtid", "9.6") else None
    with Switchboard(primary) as address, Sync(address.url("shop"), tmp_path) as sync:
        sync.wait_until_equal(primary, "shop")
        with diary_load(primary, tag=tag):
            await_entries(sync, 200)
            address.silence()  # The replica gets ahead of sync.
            primary.rows("DO SLEEP(0.3)")
        await_replica(replica, primary)
        primary.kill()
        replica.rows("STOP REPLICA")
        with diary_load(replica, tag=tag):
            address.server = replica
            address.hang_up()
            await_entries(sync, 300)
            sync.kill()
            sync.start()
            sync.wait_until_following()
            await_entries(sync)
        sync.wait_until_equal(replica, "shop")
        assert "going on by GTID" in sync.log()
        assert "again" not in sync.log()


@long
@with_gtids
def test_switching_back_and_forth(kind, pair, tmp_path):
    primary, replica = pair
    assert_catches_up(primary, "shop", tmp_path)
    assert_goes_on(replica, tmp_path)  # It has nothing to send.
    for number, server in enumerate([primary, replica, replica, primary]):
        write_diary(primary)
        primary.rows("FLUSH BINARY LOGS")
        other_author = b"gtid_next = 'AUTOMATIC:t'" if kind == "gtid" else b"gtid_domain_id = 9"
        primary.run(b"SET %b; ALTER TABLE tally COMMENT '%d'" % (other_author, number), "shop")
        await_replica(replica, primary)
        assert_goes_on(server, tmp_path)


@long
@with_gtids
def test_a_replica_that_is_behind_is_refused_until_it_has_caught_up(pair, tmp_path):
    primary, replica = pair
    assert_catches_up(primary, "shop", tmp_path)
    replica.rows("STOP REPLICA")
    write_diary(primary)
    assert_goes_on(primary, tmp_path)
    with pytest.raises(Fatal, match=r"lacks transactions that the target has.*--start-over"):
        catch_up(replica.url("shop"), tmp_path)
    replica.rows("START REPLICA")
    write_diary(primary)
    await_replica(replica, primary)
    assert_goes_on(replica, tmp_path)


@long
@with_gtids
def test_a_replica_promoted_too_early_is_refused(pair, tmp_path):
    primary, replica = pair
    replica.rows("STOP REPLICA")
    write_diary(primary)
    assert_catches_up(primary, "shop", tmp_path)
    write_diary(replica, 10)  # On MariaDB, its numbers now pass ours.
    with pytest.raises(Fatal, match="lacks transactions"):
        catch_up(replica.url("shop"), tmp_path)
    assert_catches_up(replica, "shop", tmp_path, start_over=True)
    write_diary(replica)
    assert_goes_on(replica, tmp_path)


@long
@with_gtids
def test_a_new_server_that_has_purged_what_comes_next(pair, tmp_path, caplog):
    primary, replica = pair
    assert_catches_up(primary, "shop", tmp_path)
    write_diary(primary)
    await_replica(replica, primary)
    purge_binlog(replica)
    assert_catches_up(replica, "shop", tmp_path)
    assert "copying every table again: MySQL has purged" in caplog.text


@long
@with_gtids
def test_an_xa_transaction_prepared_before_the_failover(pair, tmp_path):
    primary, replica = pair
    assert_catches_up(primary, "shop", tmp_path)
    primary.run(b"XA START 'x'; INSERT INTO diary VALUES (9); XA END 'x'; XA PREPARE 'x'", "shop")
    assert_catches_up(primary, "shop", tmp_path)
    primary.rows("XA COMMIT 'x'")
    await_replica(replica, primary)
    assert_catches_up(replica, "shop", tmp_path)


@long
@pytest.mark.parametrize("kind", ["stock", "gtid", "mariadb"])
def test_copying_and_following_a_busy_read_only_replica(kind, pair, tmp_path):
    primary, replica = pair
    replica.rows(f"SET GLOBAL {'read_only' if kind == 'mariadb' else 'super_read_only'} = ON")
    with Sync(replica.url("shop"), tmp_path) as sync:
        with diary_load(primary), diary_load(primary):
            sync.wait_until_following()
            await_entries(sync)
            primary.rows("ALTER TABLE shop.diary MODIFY n DECIMAL(5, 1)")
            sync.wait_until(lambda: sync.log().count("shop.diary is live") == 2, "its new copy", 60)
            await_entries(sync)
        await_replica(replica, primary)
        sync.wait_until_equal(replica, "shop")


@long
@pytest.mark.parametrize("kind", ["stock", "mariadb"])
def test_a_replica_that_does_not_log_what_it_replicates_is_refused(kind, tmp_path):
    with new_server(kind) as primary, new_server(kind, "--log-slave-updates=OFF") as replica:
        replicate(replica, primary)
        open_diary(primary)
        await_replica(replica, primary)
        with pytest.raises(Fatal, match="log_replica_updates"):
            catch_up(replica.url("shop"), tmp_path)


@long
@pytest.mark.parametrize("kind", ["stock"])
@pytest.mark.parametrize("running", [True, False])
def test_gtids_switched_on_after_the_first_sync(pair, running, tmp_path):
    primary, replica = pair
    with Sync(primary.url("shop"), tmp_path) as sync:
        sync.wait_until_equal(primary, "shop")
        if not running:
            sync.stop()
        switch_gtids(pair, "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON")
        if not running:
            sync.start()
        sync.wait_until_equal(primary, "shop")
        assert running or "copying every table again: gtid_mode has changed" in sync.log()
        sync.stop()
    write_diary(primary)
    await_replica(replica, primary)
    assert_goes_on(replica, tmp_path)


@long
@pytest.mark.parametrize("kind", ["stock"])
def test_gtids_switched_off_no_longer_count(pair, tmp_path):
    primary, replica = pair
    switch_gtids(pair, "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON")
    with Sync(primary.url("shop"), tmp_path) as sync:
        sync.wait_until_equal(primary, "shop")
        replica.rows("STOP REPLICA")
        for mode in "ON_PERMISSIVE", "OFF_PERMISSIVE":
            primary.rows(f"SET GLOBAL gtid_mode = {mode}")
        write_diary(primary)  # The replica lacks these, and no GTID says so.
        sync.wait_until_equal(primary, "shop")
        sync.stop()
    with pytest.raises(Fatal, match="without GTIDs on both"):
        catch_up(replica.url("shop"), tmp_path)


def switch_gtids(pair, *modes):
    primary, replica = pair
    for mode in modes:
        for server in pair:
            server.rows("SET GLOBAL enforce_gtid_consistency = ON")
            server.rows(f"SET GLOBAL gtid_mode = {mode}")
        write_diary(primary)
        await_replica(replica, primary)


def test_every_connection_of_a_run_must_reach_the_same_server(mysql, mysql_gtid):
    with Switchboard(mysql) as address, closing(Server(parse_address(address.url("sys")))) as first:
        Connection(first.address).close()
        address.server = mysql_gtid
        with pytest.raises(Unavailable, match="Two servers answered"):
            Connection(first.address)
