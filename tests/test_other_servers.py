"""The scenarios on other versions, on MariaDB, and under settings that change the binlog."""

from pathlib import Path

import pytest

from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.in_process import assert_catches_up, catch_up
from tests.support.mariadb_server import MariaDBServer
from tests.support.replication import await_replica, replicate
from tests.support.scenarios import SCENARIOS, Scenario, play
from tests.support.service import plain_chdb

pytestmark = pytest.mark.long

# As MariaDB says it, or as near as it comes.
MARIADB_SPELLINGS = {
    b"binlog_rows_query_log_events": b"binlog_annotate_row_events",
    b"WITH picked AS (SELECT 2 AS id) DELETE": b"DELETE",
    b"(SELECT id FROM picked)": b"(2)",
    b"XA PREPARE 'trip-undone', 'leg', 7;": b"XA PREPARE 'trip-undone', 'leg', 7;\nconnect\n",
    b"XA PREPARE 'trip-kept';": b"XA PREPARE 'trip-kept';\nconnect\n",
    b"gb18030": b"utf8mb4",
    b"doc ->> '$.c'": b"JSON_VALUE(doc, '$.c')",
    b"X'00FF10'": b"X'0010'",
    b"POINT SRID 4326": b"POINT REF_SYSTEM_ID = 4326",
    b"MULTIPOINT((1 1),(2 2))": b"MULTIPOINT(1 1,2 2)",
}
MARIADB_LACKS = ("keys-invisible", "logging-compressed", "logging-partial-json")


def in_folder(name):
    paths = sorted(Path(__file__).parent.glob(f"scenarios/{name}/*.sql"))
    assert paths
    return [Scenario(path.stem, *path.read_bytes().split(b"\n-- stream\n")) for path in paths]


def for_mariadb(scenario):
    name, *parts = scenario
    for mysql, mariadb in MARIADB_SPELLINGS.items():
        parts = [part.replace(mysql, mariadb) for part in parts]
    return Scenario(name, *parts)


MYSQL_9 = SCENARIOS + in_folder("mysql9")
MARIADB = [for_mariadb(s) for s in SCENARIOS if not s.name.startswith(MARIADB_LACKS)] + in_folder(
    "mariadb"
)
MARIADB_SETTINGS = (
    "--log-bin-compress",
    "--log-bin-compress-min-len=10",
    "--binlog-row-metadata=FULL",
    "--binlog-checksum=NONE",
)

SERVERS = {
    "8.0": (lambda: MySQLServer("8.0"), SCENARIOS),
    "8.4-lower-case-no-checksum": (
        lambda: MySQLServer(options=["--lower-case-table-names=1", "--binlog-checksum=NONE"]),
        # That one has two tables whose names differ only in case.
        [s for s in SCENARIOS if s.name != "ddl-identifiers"] + in_folder("lower-case"),
    ),
    "9.6": (lambda: MySQLServer("9.6"), MYSQL_9),
    "9.6-native-foreign-keys": (
        lambda: MySQLServer("9.6", [*GTID_OPTIONS, "--innodb-native-foreign-keys=ON"]),
        [s for s in MYSQL_9 if "cascade" in s.name or "vector" in s.name],
    ),
    "mariadb-stock": (MariaDBServer, MARIADB),
    "mariadb-compressed": (lambda: MariaDBServer(MARIADB_SETTINGS), MARIADB),
}


@pytest.fixture(scope="module")
def server(request):
    with SERVERS[request.param][0]() as started:
        yield started


@pytest.mark.parametrize(
    ("server", "scenario"),
    [
        pytest.param(name, scenario, id=f"{name}-{scenario.name}")
        for name, (_, scenarios) in SERVERS.items()
        for scenario in scenarios
    ],
    indirect=["server"],
    scope="module",
)
def test_scenario(server, scenario, tmp_path):
    with fresh_database(server) as database:

        def sync():
            assert catch_up(server.url(database), tmp_path) == {}

        play(scenario, server, database, sync)
        with plain_chdb(tmp_path) as query:
            assert_equal(server, database, query)


@pytest.mark.parametrize("primary_version", ["8.4", "9.6"])
def test_cascades_on_a_replica_that_may_log_them(primary_version, tmp_path):
    [scenario] = [s for s in MYSQL_9 if s.name == "keys-cascades-applied-once"]
    with (
        MySQLServer(primary_version, GTID_OPTIONS) as primary,
        MySQLServer("9.6", ["--server-id=2"]) as replica,
    ):
        replicate(replica, primary)
        primary.rows("CREATE DATABASE shop")
        for part in scenario.before_copy, scenario.after_copy:
            primary.run(part, "shop")
            await_replica(replica, primary)
            assert_catches_up(replica, "shop", tmp_path)
