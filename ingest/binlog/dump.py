"""Asks MySQL for its binlog, and receives it as checked events."""

import random
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pymysql.constants import COMMAND

from changes.errors import Unavailable
from ingest.binlog.events import Events
from ingest.binlog.gtids import Gtids, MysqlGtids
from ingest.binlog.position import FIRST_OFFSET, Position
from ingest.kernels.core import Bytes, Cells, Malformed
from ingest.kernels.events import FORMAT_DESCRIPTION, HEADER, HEARTBEAT, ROTATE, SIZE_AT, TYPE_AT
from ingest.kernels.unwrapping import unwrap
from ingest.mysql.address import Address
from ingest.mysql.connection import Connection
from ingest.mysql.packets import PacketReader

HEARTBEAT_SECONDS = 1

_LINGER_SECONDS = 0.02
"""Decoding has a cost for each batch, so a trickle of events is collected for this long."""
_FULL_PACKET = 0xFFFFFF
_BINLOG_VERSION, _HEADER_SIZE_AT = b"\4\0", HEADER + 56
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
        self._packets = PacketReader(self._connection, self._give_up)
        self._checksums = True
        self._file, self._offset = "", 0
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
        packets = self._packets.read(wait, _LINGER_SECONDS)
        data, starts, sizes = packets
        self.idle = False
        if len(starts) > 1 and sizes[-1] and data[starts[-1]]:
            # After a damaged length, any bytes may look like an error or the end.
            list(self._events(Cells(data, starts[:-1], sizes[:-1])))
        if self._packets.ends_answer(packets):
            raise Unavailable(f"MySQL at {self._connection.address} ended the binlog stream")
        _check_length(self._packets.unfinished)
        if len(starts):
            yield from self._events(packets)

    def _give_up(self, seconds: float) -> None:
        address = self._connection.address
        raise Unavailable(f"MySQL at {address} sent no heartbeat for {seconds:.0f} s")

    def _events(self, packets: Cells) -> Iterator[Events]:
        data = packets.data[: packets.starts[-1] + packets.sizes[-1]]
        count = len(packets.starts)
        offsets, types = np.empty(count, np.int64), np.empty(count, np.uint8)
        self._checksums = unwrap(packets, self._checksums, self._offset, offsets, types)
        if not self._file and types[0] != ROTATE:
            raise Malformed("the stream does not begin with the name of a file")
        self._offset = int(offsets[-1])
        events = Events.unclassified("", packets._replace(data=data), offsets, types)
        self.idle = events.types[-1] == HEARTBEAT
        done = 0
        for index in np.flatnonzero(
            (events.types == ROTATE) | (events.types == FORMAT_DESCRIPTION)
        ):
            if events.types[index] == FORMAT_DESCRIPTION:
                _check_format_description(events.event(index))
                self.file_created[self._file] = events.timestamp(int(index))
                self.file_created = dict(list(self.file_created.items())[-100:])
                continue
            if index > done:
                yield replace(events[done:index], file=self._file)
            self._file, done = _next_file(events.event(index)), int(index)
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


def _check_length(unfinished: Bytes) -> None:
    """Heartbeats would take days to fill a packet whose length was damaged."""
    layout = f"<IB{SIZE_AT}xI"
    if len(unfinished) >= struct.calcsize(layout):
        header, is_not_event, size = struct.unpack_from(layout, unfinished.data)
        if not is_not_event and header & _FULL_PACKET != min(size + 1, _FULL_PACKET):
            raise Malformed("an event's length is not that of its packet")


def _check_format_description(event: bytes) -> None:
    """It can switch checksums off, its own included. One flipped bit must not."""
    is_one = event[HEADER:].startswith(_BINLOG_VERSION) and event[_HEADER_SIZE_AT:][:1] == bytes(
        [HEADER]
    )
    had_checksum = zlib.crc32(event[:-5] + b"\1") == int.from_bytes(event[-4:], "little")
    if not is_one or had_checksum:
        raise Malformed("an event's checksum is wrong")


def _next_file(rotate: bytes) -> str:
    try:
        return Position.of(rotate[HEADER + 8 :].decode(), 0).file
    except ValueError:
        raise Malformed("a rotate event names no binlog file") from None
