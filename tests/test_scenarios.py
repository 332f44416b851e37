"""Every scenario ends with views equal to MySQL's tables.

Starting a process is most of a scenario's cost, so `make test` runs each way of syncing against
one kind of server and `make test-all` adds the other.
"""

import pytest

from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.scenarios import every_scenario, play
from tests.support.service import Sync, plain_chdb, sync_once


def long(fixture):
    return pytest.param(fixture, marks=pytest.mark.long)


@pytest.fixture
def server(request):
    return request.getfixturevalue(request.param)


@every_scenario
@pytest.mark.parametrize("server", ["mysql", long("mysql_gtid")], indirect=True)
def test_catching_up_afterwards(server, scenario, tmp_path):
    store = tmp_path / "store"
    with fresh_database(server) as database:
        play(scenario, server, database, lambda: sync_once(server.url(database), store))
        with plain_chdb(store) as query:
            assert_equal(server, database, query)


@every_scenario
@pytest.mark.parametrize("server", ["mysql_gtid", long("mysql")], indirect=True)
def test_following_live(server, scenario, tmp_path):
    with fresh_database(server) as database:
        server.run(scenario.before_copy, database)
        with Sync(server.url(database), tmp_path / "store") as sync:
            sync.wait_until_equal(server, database)
            server.run(scenario.after_copy, database)
            sync.wait_until_equal(server, database)
            sync.stop()
        with plain_chdb(sync.target) as query:
            assert_equal(server, database, query)
