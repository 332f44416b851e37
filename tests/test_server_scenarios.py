"""Every scenario over HTTP: to one server and to two shards, with and without lost answers.

`make test` runs a part of them, each in one of the four ways, and `make test-all` the rest.
"""

import zlib

import pytest

from tests.support.clickhouse_servers import Cluster, Front, any_server, new_name, querying
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.in_process import catch_up
from tests.support.narrow_types import expect_types_of
from tests.support.scenarios import SCENARIOS, play

# The heartbeat is left out, so that each lost answer is one that the pipeline waits for.
INSERTS = r"^INSERT INTO (?!\S+`writer`)"


def scenarios(*quick):
    marked = [
        pytest.param(s, id=s.name, marks=() if s.name in quick else pytest.mark.long)
        for s in SCENARIOS
    ]
    assert set(quick) <= {scenario.name for scenario in SCENARIOS}
    return pytest.mark.parametrize("scenario", marked)


@pytest.fixture
def check(mysql, monkeypatch):
    def play_and_compare(scenario, server, before_each_run=lambda: None):
        url = server.url(new_name())

        def run():
            before_each_run()
            assert catch_up(mysql.url(database), url) == {}

        with fresh_database(mysql) as database, querying(url) as query:
            play(scenario, mysql, database, run)
            expect_types_of(query, monkeypatch)
            assert_equal(mysql, database, query)

    return play_and_compare


@pytest.fixture
def check_with_lost_answers(check):
    def lose_answers(scenario, server):
        struck, every = (
            [],
            iter([1 + zlib.crc32(scenario.name.encode()) % 4, 1 + len(scenario.name) % 2]),
        )

        def arm():
            struck.append(server.struck())
            server.fault("drop_answer", INSERTS, every=next(every), times=1)

        server.heal()
        check(scenario, server, arm)
        assert sum(struck) + server.struck()

    return lose_answers


class TestOneServer:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with any_server(Front()) as server:
            yield server

    @scenarios("values-date-range", "values-float", "ddl-identifiers", "logging-minimal-image")
    def test_scenario(self, check, server, scenario):
        check(scenario, server)


class TestOneServerThatLosesAnswers:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with Front() as server:
            yield server

    @scenarios("keys-missing", "ddl-add-column-defaults")
    def test_scenario(self, check_with_lost_answers, server, scenario):
        check_with_lost_answers(scenario, server)


class TestTwoShards:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with Cluster(shards=2) as server:
            yield server

    @scenarios("cascade-delete", "keys-changed-value", "ddl-rename-column")
    def test_scenario(self, check, server, scenario):
        server.heal()
        check(scenario, server)

    @scenarios("keys-missing")
    def test_with_lost_answers(self, check_with_lost_answers, server, scenario):
        check_with_lost_answers(scenario, server)
