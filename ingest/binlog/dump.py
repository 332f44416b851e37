"""Asks MySQL for its binlog, and receives it as checked events."""

import random
import struct
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pymysql.constants import COMMAND

from changes.errors import Unavailable
from ingest.binlog.events import Events
from ingest.binlog.gtids import Gtids, MysqlGtids
from ingest.binlog.position import FIRST_OFFSET, Position
from ingest.kernels.core import Cells
from ingest.kernels.events import FORMAT_DESCRIPTION, HEADER, HEARTBEAT, ROTATE, TYPE_AT, unwrap
from ingest.mysql.address import Address
from ingest.mysql.connection import Connection
from ingest.mysql.packets import PacketReader

HEARTBEAT_SECONDS = 1
SILENCE_SECONDS = 15
"""No event and no heartbeat for this long: the connection is dead."""

_LINGER_SECONDS = 0.02
"""Decoding has a cost for each batch, so a trickle of events is collected for this long."""
_THROUGH_GTID = 4
_MARIADB_UNDERSTANDS_GTIDS = 4


class Dump:
    def __init__(self, address: Address, start: Position | Gtids) -> None:
        self._connection = Connection(address)
        try:
            self._request(start)
        except BaseException:
            self.close()
            raise
        self._packets = PacketReader(self._connection)
        self._checksums = True
        self._file, self._offset = "", 0
        self._silent_seconds = 0.0
        self.file_created: dict[str, int] = {}
        """For the latest files: the time in the first event, which tells namesakes apart."""
        self.idle = False
        """Whether the last thing read was a heartbeat: the server has no more to send."""

    def close(self) -> None:
        self._connection.close()

    @property
    def drained(self) -> bool:
        return self._packets.drained

    def first_event_time(self) -> int:
        """For a dump that begins with a file. Nothing can be read after."""
        while (event := self._connection.packet()[1:])[TYPE_AT] != FORMAT_DESCRIPTION:
            pass
        return int.from_bytes(event[:4], "little")

    def await_answer(self) -> None:
        """Raises `Refused` if the server will not send the binlog. Nothing can be read after."""
        self._connection.packet()

    def read(self, wait: float) -> Iterator[Events]:
        """What has arrived or arrives within `wait` seconds. It is valid until the next read."""
        began = time.monotonic()
        packets = self._packets.read(wait, _LINGER_SECONDS)
        if self._packets.ends_answer(packets):
            raise Unavailable(f"MySQL at {self._connection.address} ended the binlog stream")
        # Only time spent listening counts: a slow target must not look like a dead source.
        heard = self._packets.last_heard >= began
        self._silent_seconds = 0 if heard else self._silent_seconds + time.monotonic() - began
        if self._silent_seconds > SILENCE_SECONDS:
            raise Unavailable(
                f"MySQL at {self._connection.address} sent no heartbeat for {SILENCE_SECONDS} s"
            )
        self.idle = False
        if len(packets.starts):
            yield from self._events(packets)

    def _events(self, packets: Cells) -> Iterator[Events]:
        data = packets.data[: packets.starts[-1] + packets.sizes[-1]]
        count = len(packets.starts)
        offsets, types = np.empty(count, np.int64), np.empty(count, np.uint8)
        self._checksums = unwrap(packets, self._checksums, self._offset, offsets, types)
        self._offset = int(offsets[-1])
        events = Events.unclassified("", packets._replace(data=data), offsets, types)
        self.idle = events.types[-1] == HEARTBEAT
        done = 0
        for index in np.flatnonzero(
            (events.types == ROTATE) | (events.types == FORMAT_DESCRIPTION)
        ):
            if events.types[index] == FORMAT_DESCRIPTION:
                self.file_created[self._file] = events.timestamp(int(index))
                self.file_created = dict(list(self.file_created.items())[-100:])
                continue
            if index > done:
                yield replace(events[done:index], file=self._file)
            self._file, done = events.event(index)[HEADER + 8 :].decode(), int(index)
        yield replace(events[done:], file=self._file)

    def _request(self, start: Position | Gtids) -> None:
        connection = self._connection
        connection.rows(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32',"
            " @master_heartbeat_period = %s, @source_heartbeat_period = %s,"
            " @mariadb_slave_capability = %s",
            [HEARTBEAT_SECONDS * 10**9] * 2 + [_MARIADB_UNDERSTANDS_GTIDS],
        )
        # MySQL ends any other dump that has the same id, so it must not be a real replica's.
        server_id = random.randrange(1 << 31, (1 << 32) - 1)
        if isinstance(start, MysqlGtids):
            gtids = start.encoded()
            request = struct.pack("<HIIQI", _THROUGH_GTID, server_id, 0, FIRST_OFFSET, len(gtids))
            connection.send(COMMAND.COM_BINLOG_DUMP_GTID, request + gtids)
            return
        if isinstance(start, Position):
            file, offset = start.plain()
        else:
            connection.rows(
                "SET @slave_connect_state = %s, @slave_gtid_strict_mode = 1", [str(start)]
            )
            file, offset = "", FIRST_OFFSET
        request = struct.pack("<IHI", offset, 0, server_id)
        connection.send(COMMAND.COM_BINLOG_DUMP, request + file.encode())
