"""Finds the commit time and the name of each rows event's transaction, in its GTID event."""

import struct
from uuid import UUID

import numpy as np
import pyarrow as pa

from changes.stamps import COMMITTED, TRANSACTION
from ingest.binlog.events import Events
from ingest.kernels.core import Int64s
from ingest.kernels.events import GTID, HEADER, MARIADB_GTID, SERVER_AT, TYPE_AT, Role


class Stamper:
    def __init__(self) -> None:
        self._latest: tuple[int, bytes] | None = None
        """A transaction's rows may come in later pieces than its GTID event."""

    def take(self, events: Events) -> None:
        """To be called for each piece of the binlog, in order."""
        self._events, self._earlier = events, self._latest
        self._gtids = np.flatnonzero(events.roles == Role.GTID.value)
        if len(self._gtids):
            self._latest = _stamp(events, self._gtids[-1])

    def stamped(self, rows: pa.Table, chosen: Int64s, counts: Int64s) -> pa.Table:
        """`rows` are those of the chosen events, of which each gave so many."""
        numbers, places = np.unique(self._gtids.searchsorted(chosen) - 1, return_inverse=True)
        before = self._earlier or (self._events.timestamp(chosen[0]) * 1_000_000, b"")
        stamps = (_stamp(self._events, self._gtids[n]) if n >= 0 else before for n in numbers)
        times, names = zip(*stamps, strict=True)
        places = np.repeat(places, counts)
        return rows.append_column(
            COMMITTED, pa.array(times, pa.timestamp("us", "UTC")).take(places)
        ).append_column(TRANSACTION, pa.array(names, pa.large_binary()).take(places))


def _stamp(events: Events, index: int) -> tuple[int, bytes]:
    event = events.event(index)
    if event[TYPE_AT] == GTID:
        author, number = struct.unpack_from("<16sq", event, HEADER + 1)
        name = f"{UUID(bytes=author)}:{number}"
    elif event[TYPE_AT] == MARIADB_GTID:
        number, domain = struct.unpack_from("<QI", event, HEADER)
        name = f"{domain}-{struct.unpack_from('<I', event, SERVER_AT)[0]}-{number}"
    else:
        name = f"{events.file}:{events.offsets[index]}"
    return round(events.commit_time(index) * 1e6), name.encode()
