"""The lock at the start of a copy is brief even if sync freezes, or is cut off, as it holds it."""

from contextlib import closing

import pytest

from changes.errors import Unavailable
from changes.schema import Name
from ingest.copy.plans import _locked
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Connection
from ingest.mysql.server import Server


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
