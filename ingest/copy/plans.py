"""Chooses the binlog position at which copies begin, and reads their tables' definitions there.

A copy in ranges needs a position whose past SELECT can already see. A copy in a snapshot needs
the very position of that snapshot. Both are first tried without a lock.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from changes.errors import TableFault
from changes.schema import Name
from ingest.binlog.position import Position
from ingest.definitions import Described, Outcome, describe
from ingest.mysql.connection import Connection, Refused, quoted
from ingest.mysql.server import Server
from ingest.shaping.listing import table_names
from ingest.shaping.rules import Rules

_SNAPSHOT_TRIES = 3
_LONGEST_LOCK_SECONDS = 3
_LOCK_TIMEOUT = 1205
_MAY_NOT_LOCK = (1044, 1142)


class Postponed(Exception):
    """No position can be had just now."""


@dataclass(frozen=True)
class Plan:
    at: Position
    tables: dict[Name, Outcome]
    listed: set[Name] | None = None
    """All the mirrored tables, if they were asked for."""
    collation: str | None = None
    snapshot: Connection | None = None


def plan_ranges(server: Server, rules: Rules, names: Collection[Name], list_all: bool) -> Plan:
    at = server.settled_end()
    if at is None:
        present = table_names(server, rules)
        wanted = [*filter(rules.mirrors, present)] if list_all else present.intersection(names)
        with Connection(server.address) as locker, _locked(server, locker, wanted):
            at = server.binlog_end()
    listed = {*filter(rules.mirrors, table_names(server, rules))} if list_all else None
    tables = _with_unmirrored_parents(server, rules, {*names, *(listed or ())})
    return Plan(at, tables, listed, server.database_collation())


def plan_snapshot(server: Server, rules: Rules, names: Collection[Name]) -> Plan:
    present = {
        name: found.definition
        for name, found in describe(server, names).items()
        if isinstance(found, Described)
    }
    snapshot = Connection(server.address)
    try:
        snapshot.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if all(definition.transactional for definition in present.values()):
            at = _begin_snapshot(server, snapshot, present)
        else:  # Such a table has no snapshots: it stays locked until it has been read.
            _lock(server, snapshot, present, "READ")
            at = server.binlog_end()
        return Plan(at, _with_unmirrored_parents(server, rules, names), snapshot=snapshot)
    except BaseException:
        snapshot.close()
        raise


def _with_unmirrored_parents(
    server: Server, rules: Rules, names: Collection[Name]
) -> dict[Name, Outcome]:
    tables: dict[Name, Outcome] = {}
    while names:
        tables |= describe(server, names)
        names = {
            key.parent
            for found in tables.values()
            if isinstance(found, Described)
            for key in found.definition.foreign_keys
            if key.acts and not rules.mirrors(key.parent) and key.parent not in tables
        }
    return tables


def _begin_snapshot(server: Server, snapshot: Connection, names: Collection[Name]) -> Position:
    if server.dialect.mariadb:
        return server.snapshot_position(snapshot, keep=True)
    for _ in range(_SNAPSHOT_TRIES):
        if (at := server.settled_end()) is None:
            break
        snapshot.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        if server.binlog_end() == at:
            return at
    with Connection(server.address) as locker, _locked(server, locker, names):
        snapshot.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        return server.binlog_end()


@contextmanager
def _locked(server: Server, locker: Connection, names: Collection[Name]) -> Iterator[None]:
    # If we freeze or are cut off with the lock, MySQL ends the connection and lets writers go on.
    locker.rows(f"SET wait_timeout = {_LONGEST_LOCK_SECONDS}")
    try:
        _lock(server, locker, names, "READ")
    except Postponed:
        # Writers go before a waiting READ lock, so a busy table may never grant one.
        _lock(server, locker, names, "WRITE")
    yield
    locker.rows("UNLOCK TABLES")


def _lock(server: Server, connection: Connection, names: Collection[Name], mode: str) -> None:
    if not names:
        return
    connection.rows("SET lock_wait_timeout = 1")
    try:
        connection.rows("LOCK TABLES " + ", ".join(f"{quoted(name)} {mode}" for name in names))
    except Refused as error:
        if error.code in _MAY_NOT_LOCK:
            grant = server.grant("LOCK TABLES", f"{quoted(server.database)}.*")
            raise TableFault(f"its copy needs a brief lock. Run: {grant}") from None
        cause = (
            "a long or prepared transaction is in the way" if error.code == _LOCK_TIMEOUT else error
        )
        raise Postponed(f"its copy needs a brief lock, but {cause}") from None
