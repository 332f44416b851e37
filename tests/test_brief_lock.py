"""A copy's locks in MySQL are soon gone, even if sync freezes, is cut off or gives up."""

from contextlib import closing, suppress

import pytest
from pymysql.constants import COMMAND

from changes.errors import Unavailable
from changes.schema import Name
from ingest.copy.plans import _locked
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Connection
from ingest.mysql.packets import PacketReader
from ingest.mysql.server import Server
from tests.support.kafka_streams import eventually


def test_writers_go_on_and_the_position_is_given_up(mysql, database):
    mysql.rows(f"CREATE TABLE {database}.t (v INT)")
    address = parse_address(mysql.url(database))
    with (
        closing(Server(address)) as server,
        Connection(address) as locker,
        pytest.raises(Unavailable),
        _locked(server, locker, [Name(database, "t")]),
    ):
        mysql.run(b"SET lock_wait_timeout = 60; INSERT INTO t VALUES (1)", database)
    assert mysql.rows(f"SELECT v FROM {database}.t") == [(1,)]


def test_an_interrupted_read_lets_go_of_its_table(mysql, database):
    """With the socket's window closed, MySQL would wait to send, and would not notice a FIN."""
    mysql.rows(f"CREATE TABLE {database}.t SELECT help_topic_id FROM mysql.help_topic")
    stuck = "SELECT 1 FROM information_schema.processlist WHERE time > 2 AND info LIKE %s"
    with Connection(parse_address(mysql.url(database))) as connection:
        connection.send(
            COMMAND.COM_QUERY, f"SELECT REPEAT('x', 1000000) FROM {database}.t".encode()
        )
        eventually(lambda: mysql.rows(stuck, ["SELECT REPEAT%"]))
        connection.interrupt()
        with suppress(Unavailable):
            reader = PacketReader(connection)
            while True:
                reader.read(1)
    mysql.run(b"SET lock_wait_timeout = 30; DROP TABLE t", database)
