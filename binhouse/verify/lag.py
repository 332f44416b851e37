"""Waits for the target to have what MySQL has."""

import logging
import threading
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from binhouse.verify.mirror import Mirror
from changes.errors import Unavailable
from changes.messages import Commit
from ingest.checkpoint import Checkpoint, check_database
from ingest.mysql.server import Server

BEHIND = "the target is behind MySQL, and no sync is advancing it"
ELSEWHERE = "the target follows another server, so lag cannot be told from a difference"

PATIENCE_SECONDS = 10
PATIENCE_WITH_SYNC_SECONDS = 120
"""It may be compiling its kernels, or reading past a large transaction of another database."""

_POLL_SECONDS = 0.03
_SILENT_SECONDS = 5

log = logging.getLogger(__name__)


class Writer(Enum):
    """Whether a sync has the target open."""

    NONE = auto()
    UNKNOWN = auto()
    RUNNING = auto()


class _Sign(NamedTuple):
    """Of life in a target that is behind."""

    seen_at: float
    version: int
    rows: int | None


class Stopped(Exception):
    pass


class Lag:
    def __init__(
        self, server: Server, mirror: Mirror, writer: Writer, stopping: threading.Event
    ) -> None:
        self._server, self._mirror, self._writer, self._stopping = server, mirror, writer, stopping
        self._last_sign: _Sign | None = None
        self.gap: str | None = None
        """Why the last wait was given up, if it was."""

    @property
    def may_advance(self) -> bool:
        return self._writer is not Writer.NONE and not self.gap

    def version(self) -> int:
        return self._mirror.last_commit().version

    def visible_version(self) -> int:
        """The target's version, once SELECT on MySQL sees all that it covers.

        MySQL sends a transaction to its replicas before it commits it.
        """
        version = self.version()
        self._server.settled_end()
        return version

    def catch_up(self, meanwhile: Callable[[], None] | None = None) -> None:
        """Wait for all that MySQL has committed by now, for as long as the target advances."""
        end, announce_at = self._server.binlog_end(), time.monotonic() + _SILENT_SECONDS
        while True:
            commit = self._mirror.last_commit()
            checkpoint = Checkpoint.from_plain(commit.checkpoint)
            check_database(checkpoint, self._server)
            same_server = checkpoint.server == self._server.identity
            if not same_server or checkpoint.position >= end:
                self.gap, self._last_sign = None if same_server else ELSEWHERE, None
                return
            if self._stands_still(commit):
                self.gap = BEHIND
                return
            if time.monotonic() > announce_at:
                log.info(
                    "verify waits for the target to get from %s to %s", checkpoint.position, end
                )
                announce_at = float("inf")
            if meanwhile:
                meanwhile()
            self.pause(0 if meanwhile else _POLL_SECONDS)

    def _stands_still(self, commit: Commit) -> bool:
        """For a target that is behind. While a large transaction is applied, only its rows show."""
        if self._writer is Writer.NONE:
            return True
        last, now = self._last_sign, time.monotonic()
        if last is None or last.version != commit.version:
            self._last_sign = _Sign(now, commit.version, None)
            return False
        if now > last.seen_at + 1 and (rows := self._mirror.rows_stored()) != last.rows:
            self._last_sign = _Sign(now, commit.version, rows)
            return False
        # A sync that reads a topic says nothing about the one that should fill it.
        if self._writer is Writer.UNKNOWN or commit.route:
            return now > last.seen_at + PATIENCE_SECONDS
        if now > last.seen_at + PATIENCE_WITH_SYNC_SECONDS:
            raise Unavailable(
                f"sync is behind MySQL, and has stored nothing for {PATIENCE_WITH_SYNC_SECONDS} s."
                " See its log, and verify again when it has caught up."
            )
        return False

    def pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise Stopped
