"""Real servers for the tests. One that cannot be started fails the run; nothing is skipped."""

import pytest

from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from tests.support.databases import fresh_database
from tests.support.kafka_broker import KafkaBroker

pytest_plugins = ["tests.support.mirrors"]


@pytest.fixture(scope="session")
def mysql():
    """Stock settings: no GTIDs, minimal row metadata."""
    with MySQLServer() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_gtid():
    """GTIDs and full row metadata."""
    with MySQLServer(options=GTID_OPTIONS) as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    with KafkaBroker() as broker:
        yield broker


@pytest.fixture
def database(mysql):
    """The name of an empty database on `mysql`."""
    with fresh_database(mysql) as name:
        yield name
