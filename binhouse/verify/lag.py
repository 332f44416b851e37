"""Waits for the target to have what MySQL has."""

import threading
import time
from collections.abc import Callable
from enum import Enum

from binhouse.verify.mirror import Mirror
from changes.errors import Unavailable
from ingest.checkpoint import Checkpoint, check_database
from ingest.mysql.server import Server

BEHIND = "the target is behind MySQL, and no sync is advancing it"
ELSEWHERE = "the target follows another server, so lag cannot be told from a difference"

_POLL_SECONDS = 0.03


class Writer(Enum):
    """Whether a sync writes to the target, and for how many seconds it may then stand still."""

    NONE = 0
    UNKNOWN = 10
    RUNNING = 120  # It commits nothing while it applies one large transaction.


class Stopped(Exception):
    pass


class Lag:
    def __init__(
        self, server: Server, mirror: Mirror, writer: Writer, stopping: threading.Event
    ) -> None:
        self._server, self._mirror, self._writer, self._stopping = server, mirror, writer, stopping
        self._stuck_at: int | None = None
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
        end = self._server.binlog_end()
        version, advanced_at = self._stuck_at, float("-inf")
        while True:
            commit = self._mirror.last_commit()
            checkpoint = Checkpoint.from_plain(commit.checkpoint)
            check_database(checkpoint, self._server)
            same_server = checkpoint.server == self._server.identity
            if not same_server or checkpoint.position >= end:
                self.gap = None if same_server else ELSEWHERE
                return
            if commit.version != version:
                version, advanced_at = commit.version, time.monotonic()
            if time.monotonic() >= advanced_at + self._writer.value:
                break
            if meanwhile:
                meanwhile()
            self.pause(0 if meanwhile else _POLL_SECONDS)
        self._stuck_at, self.gap = version, BEHIND
        if self._writer is Writer.RUNNING:
            raise Unavailable(
                f"sync is behind MySQL, and has committed nothing for {self._writer.value} s."
                " See its log, and verify again when it has caught up."
            )

    def pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise Stopped
