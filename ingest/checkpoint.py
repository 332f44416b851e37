"""Where capture stands, and whether a given server can take it on from there."""

import logging
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from changes.errors import Fatal
from ingest.binlog.dump import Dump
from ingest.binlog.gtids import Gtids
from ingest.binlog.position import FIRST_OFFSET, LAST_START, Position
from ingest.mysql.connection import Refused, quoted
from ingest.mysql.server import Server

START_OVER = (
    "If this server is to be the source, run sync once with --start-over: it copies every table"
    " again, and readers keep the old rows until then."
)
PURGED = "MySQL has purged the binlog that comes next; keep it longer (binlog_expire_logs_seconds)"
_OTHER_GTID_MODE = (
    "gtid_mode has changed, and MySQL will not send what it logged before that; keep sync"
    " running while changing it"
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    database: str
    server: str
    position: Position
    file_created: int | None = None
    gtids: str | None = None
    by_gtid_until: Position | None = None
    """After a change of server: before here, only the GTIDs say what has been read."""
    prepared: dict[str, Position] = field(default_factory=dict)
    cursors: dict[str, Any] = field(default_factory=dict)
    collation: str | None = None
    unlisted: bool = True
    tables_ever: int = 0

    def plain(self) -> dict[str, Any]:
        return vars(self) | {
            "position": self.position.plain(),
            "by_gtid_until": self.by_gtid_until and self.by_gtid_until.plain(),
            "prepared": {xid: start.plain() for xid, start in self.prepared.items()},
        }

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Checkpoint":
        until = plain["by_gtid_until"]
        positions: dict[str, Any] = {
            "position": Position.of(*plain["position"]),
            "by_gtid_until": until and Position.of(*until),
            "prepared": {xid: Position.of(*start) for xid, start in plain["prepared"].items()},
        }
        return Checkpoint(**plain | positions)

    def start(self, server: Server) -> Position | Gtids:
        by_gtid = self.by_gtid_until and self.gtids is not None
        return server.parse_gtids(self.gtids or "") if by_gtid else self.position


def present_checkpoint(server: Server, tables_ever: int) -> Checkpoint:
    """The end of the binlog, with no claim about any table."""
    server.check_database()
    position = server.settled_end() or server.binlog_end()
    return Checkpoint(server.database, server.identity, position, tables_ever=tables_ever)


def check_database(saved: Checkpoint, server: Server) -> None:
    if saved.database != server.database:
        raise Fatal(
            f"The target mirrors the database {quoted(saved.database)}, not"
            f" {quoted(server.database)}. Give each source a target of its own."
        )


def resumed(saved: Checkpoint, server: Server) -> Checkpoint | None:
    """How to go on from `saved` on this server. None if the binlog needed has been purged."""
    same_server = saved.server == server.identity
    gtids = saved.gtids if server.has_gtids() else None
    if not same_server and not gtids:
        raise Fatal(
            f"The target follows another server ({saved.server}) than the one at {server.address}"
            f" ({server.identity}), and without GTIDs on both, a position on one means nothing on"
            f" the other. Check the address. {START_OVER}"
        )
    if gtids and not _has_all(server, gtids):
        raise lacks_transactions(server, f"it has not executed all of {gtids}")
    files = server.binlog_files()
    first = Position.of(next(iter(files)), FIRST_OFFSET)
    if same_server and not saved.by_gtid_until:
        if saved.position.file_number < first.file_number:
            # Not by GTID: after a reset of the binlog, other transactions have the same numbers.
            nothing_missed = gtids and gtids == str(server.gtids_before(first.file))
            return replace(saved, position=first, file_created=None) if nothing_missed else None
        _check_binlog(saved, server, files)
        if position := _startable(saved.position, files):
            created = saved.file_created if position == saved.position else None
            return replace(saved, position=position, file_created=created, gtids=gtids)
    if gtids is None:
        return None
    log.info("going on by GTID on the server %s", server.identity)
    return replace(
        saved,
        server=server.identity,
        position=Position.of(first.file, 0),
        file_created=None,
        by_gtid_until=server.binlog_end(),
        prepared=saved.prepared if same_server else {},
        cursors={},
    )


def gap_behind(refusal: Refused, by_gtid: bool) -> str | None:
    """Why MySQL will never send the binlog that comes next. None if it yet may."""
    said = str(refusal)
    if "Cannot replicate anonymous" in said or "Cannot replicate GTID-transaction" in said:
        return _OTHER_GTID_MODE
    return PURGED if by_gtid and ("purged" in said or "Could not find GTID" in said) else None


def lacks_transactions(server: Server, evidence: str) -> Fatal:
    return Fatal(
        f"MySQL at {server.address} lacks transactions that the target has: {evidence}. It may be"
        f" another server, a replica that is behind, or restored from a backup; or its binlog was"
        f" reset. {START_OVER}"
    )


def _has_all(server: Server, gtids: str) -> bool:
    """A transaction is in the binlog, and so may be ours, a moment before it counts as executed."""
    try:
        ours = server.parse_gtids(gtids)
    except ValueError:  # Those of MySQL on MariaDB, or the other way round.
        return False
    if ours.is_within(server.executed_gtids()):
        return True
    server.settled_end()
    return ours.is_within(server.executed_gtids())


def _check_binlog(saved: Checkpoint, server: Server, files: dict[str, int]) -> None:
    file = saved.position.file
    if saved.position.offset > files.get(file, -1):
        raise lacks_transactions(server, f"its binlog does not reach {saved.position}")
    if saved.file_created:
        with closing(Dump(server.address, Position.of(file, FIRST_OFFSET))) as dump:
            if dump.first_event_time() != saved.file_created:
                raise lacks_transactions(server, f"its {file} is not the file that was read")


def _startable(position: Position, files: dict[str, int]) -> Position | None:
    starts = [Position.of(file, FIRST_OFFSET) for file in files]
    if position.offset <= LAST_START:
        return position
    # A dump cannot be asked to start there, but the huge transaction usually ends its file.
    at_end = files[position.file] - position.offset <= _rotate_size(position.file)
    return next((start for start in starts if start > position), None) if at_end else None


def _rotate_size(file: str) -> int:
    """Header, offset, the next file's name, checksum."""
    return 19 + 8 + len(file.encode()) + 4
