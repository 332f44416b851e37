"""Shards and replicas. ClickHouse's own replication is stood in for: see `clickhouse_replicas`."""

from contextlib import ExitStack

import pytest

from binhouse.targets import open_store
from changes.errors import Fatal, Unavailable
from storage.server import shard
from tests.support.bank import TOTAL, open_bank, read_totals, transfers
from tests.support.clickhouse_servers import Cluster, new_name, querying
from tests.support.compare import assert_equal, differences
from tests.support.in_process import catch_up
from tests.support.service import Sync


def ask(server, sql):
    with querying(server.url()) as query:
        return query(sql)


def recover(url):
    with ExitStack() as stack:
        return open_store(url, stack)[0].recover()


class TestShards:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls):
        with Cluster(shards=2) as cluster:
            yield cluster

    def test_a_commit_that_reached_one_shard_is_completed(self, mysql, database, cluster):
        """And the versions of each row are on one shard."""
        name = new_name()
        open_bank(mysql, database)
        assert catch_up(mysql.url(database), cluster.url(name)) == {}
        mysql.rows(f"UPDATE {database}.savings SET balance = balance + 1")
        ids = f"SELECT DISTINCT id_1 FROM merge('{name}_data', '^savings_[0-9]+$')"
        with ExitStack() as stack, querying(cluster.url()) as query:
            stack.callback(cluster.heal)
            cluster.fronts[1].fault("refuse", "INSERT INTO .*`commits`", code=497)
            with pytest.raises(Fatal, match="does not let the user"):
                catch_up(mysql.url(database), cluster.url(name))
            assert differences(mysql, database, query)
            cluster.heal()
            recover(cluster.url(name))
            assert_equal(mysql, database, query)
        first, second = ({int(n) for (n,) in ask(front, ids)} for front in cluster.fronts)
        assert first.isdisjoint(second) and min(len(first), len(second)) > 70

    def test_one_host_leads_to_the_others(self, cluster):
        name = new_name()
        recover(cluster.fronts[1].url(name) + "?cluster=main")
        assert ask(cluster.fronts[0], f"EXISTS TABLE {name}.commits") == [[1]]

    def test_an_address_that_would_move_rows_is_refused(self, cluster):
        name, (first, second) = new_name(), cluster.fronts
        recover(cluster.url(name))
        for url, reason in {
            first.url(name): "was made for a cluster with the shards s0, s1",
            cluster.url(name).replace("=main", "=other"): "a cluster named other",
            cluster.url(name).replace(str(second), str(first)): "reaches 1 of the 2 servers",
        }.items():
            with pytest.raises(Fatal, match=reason):
                recover(url)


@pytest.mark.long
class TestReplicas:
    @pytest.fixture
    def cluster(self):
        with Cluster(shards=1, replicas=3) as cluster:
            yield cluster

    def test_without_waiting_a_replica_would_show_a_commit_without_its_rows(
        self, mysql, database, cluster, monkeypatch
    ):
        open_bank(mysql, database)
        assert catch_up(mysql.url(database), cluster.url()) == {}
        with querying(cluster.fronts[2].url()) as query:
            assert_equal(mysql, database, query)
            mysql.rows(f"UPDATE {database}.savings SET balance = 0")
            monkeypatch.setattr(shard, "_await_replication", lambda *_, **__: None)
            assert catch_up(mysql.url(database), cluster.url()) == {}
            assert differences(mysql, database, query)

    def test_a_replica_that_was_away_shows_nothing_until_it_is_in_step(
        self, mysql, database, cluster
    ):
        first, second, third = cluster.fronts
        open_bank(mysql, database)
        assert catch_up(mysql.url(database), cluster.url()) == {}
        first.kill()
        mysql.run(b"ALTER TABLE savings ADD note INT; UPDATE checking SET balance = 7", database)
        assert catch_up(mysql.url(database), cluster.url()) == {}
        first.start()
        with pytest.raises(Fatal, match="this replica is behind"):
            ask(first, f"SELECT sum(balance) FROM {database}.checking")
        assert ask(cluster, f"SELECT DISTINCT toInt8(balance) FROM {database}.checking") == [[7]]
        recover(cluster.url())
        with querying(first.url()) as query:
            assert_equal(mysql, database, query)
        second.kill()
        third.kill()
        with pytest.raises(Unavailable, match="Too few replicas of shard 1"):
            recover(cluster.url())

    def test_sync_goes_on_without_a_replica_and_takes_it_back(self, mysql, database, cluster):
        first, _, third = cluster.fronts
        open_bank(mysql, database)
        with Sync(mysql.url(database), cluster.url()) as sync, querying(third.url()) as query:
            sync.wait_until_equal(mysql, database)
            with transfers(mysql, database):
                versions = set()

                def more_commits():
                    assert set(read_totals(query, database)) == {TOTAL}
                    versions.update(*query("SELECT max(version) FROM binhouse.commits"))
                    return len(versions) > 5

                sync.wait_until(more_commits, "commits")
                first.kill()
                versions.clear()
                sync.wait_until(more_commits, "commits without the first replica")
            assert "goes on with only r1, r2" in sync.log()
            first.start()
            sync.target = first.url()
            sync.wait_until_equal(mysql, database)
