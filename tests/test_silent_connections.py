"""A connection to MySQL whose answer was lost ends. One whose answer is slow does not."""

import time

import pytest
from pymysql.constants import COMMAND

from changes.errors import Unavailable
from ingest.mysql import connection as connections
from ingest.mysql import packets
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Connection
from tests.support.switchboard import Switchboard


@pytest.fixture
def line(mysql, database, monkeypatch):
    for module in connections, packets:
        monkeypatch.setattr(module, "SILENCE_SECONDS", 0.3)
    with Switchboard(mysql) as proxy, Connection(parse_address(proxy.url(database))) as connection:
        yield proxy, connection


def test_a_slow_answer_is_waited_for(line):
    _, connection = line
    assert connection.rows("SELECT SLEEP(2)") == ((0,),)


def test_a_lost_answer_is_not(line):
    proxy, connection = line
    proxy.silence()
    with pytest.raises(Unavailable, match="no answer for"):
        connection.rows("SELECT 1")


def test_nor_is_the_rest_of_a_copy(line):
    proxy, connection = line
    connection.send(COMMAND.COM_QUERY, b"SELECT REPEAT('x', 1000000) FROM mysql.help_topic")
    reader, deadline = packets.PacketReader(connection), time.monotonic() + 60
    reader.read(5)
    proxy.silence()
    with pytest.raises(Unavailable, match="no answer for"):
        while time.monotonic() < deadline:
            reader.read(0.1)
