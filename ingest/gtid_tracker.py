"""Keeps the GTIDs of all that has been read, for as long as they tell the whole of it.

GTIDs can be switched on and off while MySQL runs. Each switch begins a new binlog file.
"""

import logging
import time

import numpy as np

from ingest.binlog.events import Events
from ingest.binlog.position import Position
from ingest.kernels.events import ANONYMOUS_GTID
from ingest.mysql.server import Server

_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class GtidTracker:
    def __init__(self, server: Server, saved: str | None) -> None:
        self._server = server
        self._gtids = None if saved is None else server.parse_gtids(saved)
        self._exact_from: Position | None = None
        """What the server reported may hold transactions that have not been read, up to here."""
        self._asked_in_file = ""
        self._retry_at = float("inf")
        if self._gtids is None:
            self._ask()

    def add(self, events: Events) -> None:
        anonymous = np.flatnonzero(events.types == ANONYMOUS_GTID)
        if len(anonymous) and self.text_at(events.position_after(int(anonymous[-1]))) is not None:
            log.warning("GTIDs were switched off, so no other server can take over from this one")
            self._gtids, self._asked_in_file = None, ""
        due = events.file != self._asked_in_file or time.monotonic() > self._retry_at
        if self._gtids is None and due:
            self._asked_in_file = events.file
            self._ask()
        if self._gtids:
            self._gtids.add(events)

    def text_at(self, position: Position) -> str | None:
        """For the position after the events that were last added."""
        if self._gtids is None or (self._exact_from and position < self._exact_from):
            return None
        return str(self._gtids)

    def _ask(self) -> None:
        self._retry_at = float("inf")
        if not self._server.has_gtids():
            return
        self._gtids = self._server.logged_gtids()
        self._exact_from = self._server.binlog_end()
        if self._gtids is None:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
