"""A loopback proxy that harms what a server sends: once, in the middle of a piece of data."""

import random
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.switchboard import Switchboard

_COM_BINLOG_DUMP = b"\0\x12"
"""After a packet's length: its sequence number and its command."""


@dataclass
class Harm:
    kind: str
    """cut; stall, and then go on or cut; hang for good; or flip a bit."""
    chance: random.Random
    only: str = ""
    """binlog, others (MySQL's other connections), or records (those in Kafka's answers)."""
    done: threading.Event = field(default_factory=threading.Event)


class Proxy(Switchboard):
    def __init__(self, server):
        super().__init__(server)
        self._harm, self._lock, self._dumps = None, threading.Lock(), set()

    def url(self, database):
        return f"{super().url(database)}?ssl-mode=DISABLED"  # TLS would catch every flip itself.

    def arm(self, harm):
        self._harm = harm

    def _pass_on(self, origin, destination):
        with suppress(OSError):
            from_server = origin.getpeername()[1] == self.server.port
            while data := origin.recv(1 << 16):
                if not from_server and data[3:5] == _COM_BINLOG_DUMP:
                    self._dumps.add(destination)
                harm = from_server and self._take_harm(origin, data)
                if not harm:
                    destination.sendall(data)
                elif harm.kind == "hang":
                    destination.sendall(data[: harm.chance.randrange(len(data))])
                    harm.done.set()
                    return
                elif not _send_harmed(harm, data, destination):
                    break
        if origin not in self._silenced:
            with suppress(OSError):
                destination.shutdown(socket.SHUT_RDWR)

    def _take_harm(self, origin, data):
        with self._lock:
            fits = {
                "": True,
                "binlog": origin in self._dumps,
                "others": origin not in self._dumps,
                "records": 0 < data.find(b"xxh3") - 75 < len(data) - 120,
            }
            if self._harm and fits[self._harm.only]:
                harm, self._harm = self._harm, None
                return harm
        return None


def _send_harmed(harm, data, destination):
    """Returns whether the connection goes on."""
    chance = harm.chance
    try:
        if harm.kind == "flip":
            in_record = harm.only == "records"
            at = data.index(b"xxh3") + chance.randrange(-75, 36) if in_record else None
            flipped = bytearray(data)
            flipped[at or chance.randrange(len(data))] ^= 1 << chance.randrange(8)
            destination.sendall(flipped)
            return True
        at = chance.randrange(len(data))
        destination.sendall(data[:at])
        if harm.kind == "stall":
            time.sleep(chance.uniform(0.2, 0.8))
            if chance.random() < 0.5:
                destination.sendall(data[at:])
                return True
        return False
    finally:
        harm.done.set()
