"""MySQL as a `Source`: where each run of capture starts, and what ends it."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from changes.catalog import Catalog, Wait
from changes.errors import Fatal, Unavailable
from changes.messages import Commit, Message, Progress
from changes.repairs import Repair
from changes.schema import Name
from changes.spelling import suggestion
from ingest.binlog.dump import Dump
from ingest.binlog.position import Position
from ingest.capture import Capture
from ingest.checkpoint import (
    PURGED,
    Checkpoint,
    check_database,
    gap_behind,
    present_checkpoint,
    resumed,
)
from ingest.copy.pacing import Pacing
from ingest.kernels.core import Malformed
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Refused
from ingest.mysql.server import Server
from ingest.shaping.listing import databases, table_names
from ingest.shaping.rules import Rules, is_pattern
from ingest.shaping.shaper import unshaped
from ingest.tables import Stale, Tables

_CANNOT_SEND_BINLOG = 1236

log = logging.getLogger(__name__)


class MysqlSource:
    def __init__(
        self, url: str, once: bool, start_over: bool = False, rules: Rules | None = None
    ) -> None:
        self._address, self._rules = parse_address(url), rules or Rules()
        self._once = once
        self._gap = "sync was told to start over" if start_over else None
        """Why the next run cannot go on from the last commit."""
        self._gap_version: int | None = None
        """A commit above this one is past the gap."""
        self._started_at: Position | None = None
        self._end: tuple[str, Position] | None = None
        self._requests: dict[Name, Wait] = {}
        self._repairs: dict[str, Repair] = {}
        self._tables: Tables | None = None
        self._tables_acknowledged = 0
        self._pacing = Pacing(longest_pause=0.5 if once else 300)

    def check(self) -> None:
        """Refuse a source that cannot be mirrored, before any target is touched."""
        with closing(Server(self._address)) as server:
            server.check_database()
            try:
                with closing(Dump(self._address, server.binlog_end())) as dump:
                    dump.await_answer()
            except Refused as error:
                if error.code != _CANNOT_SEND_BINLOG:
                    raise server.may_not_replicate() from None

    def request_copy(self, name: Name, reason: str) -> None:
        """It is about the table as of the target's last commit, not a copy begun since."""
        table = self._tables.catalog.followed.get(name) if self._tables else None
        if self._tables is None or (table and table.number <= self._tables_acknowledged):
            self._requests[name] = Wait(reason)

    def request_repair(self, repair: Repair) -> None:
        self._repairs[repair.token] = repair

    def acknowledge(self, commit: Commit) -> None:
        self._tables_acknowledged = commit.checkpoint["tables_ever"]

    def close(self) -> None:
        """Each run closes its own connections."""

    def read(self, after: Progress | None) -> Iterator[Message | None]:
        by_gtid = False
        try:
            with closing(Server(self._address)) as server:
                start, capture = self._open(server, after)
                by_gtid = start.by_gtid_until is not None
                with closing(capture):
                    yield from self._run(server, capture)
        except Stale as stale:
            self._requests |= stale.waits
            raise Unavailable(f"Taking back an open transaction, because {stale}") from None
        except Malformed as error:
            raise Unavailable(
                f"The binlog from {self._address} is damaged: {error}."
                " If that persists, run sync once with --start-over to copy the tables again"
            ) from None
        except Refused as error:
            if error.code == _CANNOT_SEND_BINLOG:
                if gap := gap_behind(error, by_gtid):
                    self._gap, self._gap_version = gap, None
                raise Unavailable(f"MySQL cannot send its binlog: {error}") from None
            raise Fatal(f"MySQL at {self._address} refused: {error}") from None

    def _open(self, server: Server, after: Progress | None) -> tuple[Checkpoint, Capture]:
        if after is None:
            start = present_checkpoint(server, tables_ever=0)
            after = Progress(Commit(0, uuid.uuid4().hex, {}, time.time()), Catalog())
            self._gap = None
        else:
            saved = Checkpoint.from_plain(after.commit.checkpoint)
            check_database(saved, server)
            if self._gap_version is not None and after.commit.version > self._gap_version:
                self._gap = None
            found = None if self._gap else resumed(saved, server)
            if found is None:
                self._gap = self._gap or PURGED
                log.warning("copying every table again: %s", self._gap)
            start = found or present_checkpoint(server, saved.tables_ever)
        rules = replace(self._rules, database=server.database)
        if after.catalog.config != rules.fingerprint:
            _check_new_config(server, rules)
            start = replace(start, unlisted=True)
        self._tables = tables = Tables(unshaped(after.catalog), rules, start.tables_ever)
        self._gap_version = after.commit.version if self._gap else None
        if self._gap:
            tables.wait_all(tables.names(), Wait(self._gap))
        if start.position != self._started_at:
            log.info("following %s on %s from %s", server.database, self._address, start.position)
        self._started_at = start.position
        return start, Capture(server, start, tables, after.commit, self._pacing)

    def _run(self, server: Server, capture: Capture) -> Iterator[Message | None]:
        if self._end is None or self._end[0] != server.identity:
            self._end = server.identity, server.binlog_end()
        while not (self._once and capture.has_passed(self._end[1]) and self._has_no_requests()):
            yield from capture.step(self._requests, self._repairs)
            yield None

    def _has_no_requests(self) -> bool:
        return not (self._requests or self._repairs)


def _check_new_config(server: Server, rules: Rules) -> None:
    """Only once, as a table that is dropped later must not keep sync from starting."""
    if not rules.fingerprint:
        raise Fatal(
            "The target was filled under a config, which may hide tables or columns. Give it with"
            " --config. An empty file goes back to the defaults."
        )
    present = databases(server, rules)
    for database in rules.databases:
        if not is_pattern(database) and database not in present:
            hint = suggestion(database, (n for (n,) in server.connection.rows("SHOW DATABASES")))
            raise Fatal(
                f"The config names the database {database}, which this user cannot see.{hint}"
            )
    for database in present:
        server.check_is_logged(database)
    for pattern in rules.check_names(table_names(server, rules)):
        log.warning("%s, in the config, matches no table yet", pattern)
