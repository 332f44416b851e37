"""Reads a long answer from the socket many packets at a time, with no object for each."""

import select
import ssl
import time
from collections.abc import Callable

import numpy as np
from pymysql.err import raise_mysql_exception

from changes.errors import Fatal
from ingest.kernels.core import Bytes, Cells
from ingest.kernels.packets import split_packets
from ingest.mysql.connection import SILENCE_SECONDS, Connection

BUFFER_BYTES = 8 << 20
LARGEST_PAYLOAD = (1 << 30) + (1 << 20)
"""MySQL's own limit is 1 GiB."""

_FLOOD_BYTES, _FLOOD_PAUSE_SECONDS = 256 << 10, 0.001
"""MySQL sends 16 kB at a time. Being woken for each costs both sides more than the copying."""
_ERROR = 0xFF
_END = 0xFE


class PacketReader:
    """Takes over after `Connection.send`, when PyMySQL has nothing in its own buffer."""

    def __init__(
        self, connection: Connection, on_silence: Callable[[float], None] | None = None
    ) -> None:
        self._connection = connection
        self._on_silence = on_silence or connection.check_silence
        self._silent_seconds = 0.0
        self._usual: Bytes = np.empty(BUFFER_BYTES, np.uint8)
        self._buffer = self._usual
        self._used = self._filled = 0
        self._readable = select.poll()
        self._readable.register(connection.socket, select.POLLIN)
        self.drained = False
        """Whether the last read took all that the server had sent."""

    def read(self, wait: float, linger: float = 0) -> Cells:
        """Whole payloads, valid until the next read; none if nothing came for `wait` seconds.

        Once something has come, it collects for `linger` seconds or until the buffer is full.
        """
        self._make_room()
        socket = self._connection.socket
        timeout, filled, began = socket.gettimeout(), self._filled, time.monotonic()
        with self._connection.failures():
            socket.setblocking(False)
            try:
                self._receive(wait, linger)
            finally:
                socket.settimeout(timeout)
            self._note_silence(None if self._filled > filled else time.monotonic() - began)
        payloads, self._used = split_packets(self._buffer, self._filled)
        return payloads

    @property
    def unfinished(self) -> Bytes:
        """What has come of the next packet, with its header."""
        return self._buffer[self._used : self._filled]

    def ends_answer(self, payloads: Cells) -> bool:
        """Whether the last payload is an end marker. Raises what an error packet says."""
        if not len(payloads.starts):
            return False
        last = payloads.data[payloads.starts[-1] :][: payloads.sizes[-1]]
        if len(last) and last[0] == _ERROR:
            with self._connection.failures():
                raise_mysql_exception(last.tobytes())
        return 0 < len(last) < 9 and last[0] == _END

    def _note_silence(self, seconds: float | None) -> None:
        """Only time spent listening counts: a slow target must not look like a dead source."""
        before = self._silent_seconds
        self._silent_seconds = 0 if seconds is None else before + seconds
        if self._silent_seconds // SILENCE_SECONDS > before // SILENCE_SECONDS:
            self._on_silence(self._silent_seconds)

    def _looks_ended(self) -> bool:
        """Nothing follows an end marker, so lingering would be wasted. A false alarm is cheap."""
        tail = self._buffer[: self._filled][-9:].tobytes()
        return tail[:3] == b"\5\0\0" and tail[4:5] == bytes([_END])

    def _make_room(self) -> None:
        rest = self.unfinished
        if len(rest) < len(self._usual):
            buffer = self._usual
        elif len(rest) < len(self._buffer):
            buffer = self._buffer
        elif len(rest) < LARGEST_PAYLOAD:
            buffer = np.empty(min(2 * len(rest), LARGEST_PAYLOAD), np.uint8)
        else:
            raise Fatal("MySQL sent a row or event of over 1 GiB, which is past its own limit.")
        if self._used or buffer is not self._buffer:
            buffer[: len(rest)] = rest
        self._buffer, self._used, self._filled = buffer, 0, len(rest)

    def _receive(self, wait: float, linger: float) -> None:
        free = self._buffer.data
        before = self._filled
        deadline = time.monotonic() + wait
        self.drained = False
        while self._filled < len(free):
            try:
                received = self._connection.socket.recv_into(free[self._filled :])
            except (BlockingIOError, ssl.SSLWantReadError):
                left = deadline - time.monotonic()
                if self._filled > before and self._looks_ended():
                    left = 0
                elif left > 0 and self._filled > before + _FLOOD_BYTES:
                    time.sleep(_FLOOD_PAUSE_SECONDS)
                if left <= 0 or not self._readable.poll(1000 * left):
                    self.drained = True
                    return
                continue
            if not received:
                if self._filled > before:  # It may hold the server's reason for closing.
                    return
                raise ConnectionError("the server closed the connection")
            if self._filled == before:
                deadline = time.monotonic() + linger
            self._filled += received
