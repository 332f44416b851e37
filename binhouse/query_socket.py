"""Lets `binhouse query` reach the engine of a running sync, which has the folder to itself.

The socket is in the store, and only its owner can open it. Both sides speak msgpack: the request
is [sql, format], and the answer any number of bytes and then nil, or a str that is an error.
"""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgpack

from changes.errors import Fatal, Unavailable

Answerer = Callable[[str, str], Iterator[bytes]]

_FILE = "binhouse.sock"
_PIECE = 1 << 20
_CLOSING_SECONDS = 2


class QueryServer:
    def __init__(self, folder: Path, answer: Answerer) -> None:
        """The caller holds the store, so a socket that is already there is a dead one."""
        self._path, self._answer = folder / _FILE, answer
        self._path.unlink(missing_ok=True)
        self._socket = socket.socket(socket.AF_UNIX)
        with _address(folder) as address:
            self._socket.bind(address)
        self._path.chmod(0o600)
        self._socket.listen(128)
        self._clients: dict[socket.socket, threading.Thread] = {}
        threading.Thread(target=self._accept, name="queries", daemon=True).start()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def is_idle(self) -> bool:
        """Gives the queries that are running a moment to end."""
        for thread in list(self._clients.values())[:1]:
            thread.join(_CLOSING_SECONDS)
        return not self._clients

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._socket.accept()
                thread = threading.Thread(target=self._serve, args=[client], daemon=True)
                self._clients[client] = thread
                thread.start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client:
            for sql, output_format in _received(client):
                ending = None
                try:
                    for data in self._answer(sql, output_format):
                        for at in range(0, len(data), _PIECE):
                            client.sendall(msgpack.packb(data[at : at + _PIECE]))
                except (Fatal, Unavailable) as error:
                    ending = str(error)
                client.sendall(msgpack.packb(ending))
        del self._clients[client]


def is_served(folder: Path) -> bool:
    connection = _connect(folder)
    if connection:
        connection.close()
    return connection is not None


def _connect(folder: Path) -> socket.socket | None:
    """None if no sync is listening."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(folder) as address:
            connection.connect(address)
    except PermissionError:
        connection.close()
        raise not_the_owner(folder) from None
    except OSError:
        connection.close()
        return None
    return connection


def not_the_owner(folder: Path) -> Fatal:
    return Fatal(f"Only its owner can open the store {folder}. Run this as that user.")


def ask(folder: Path, sql: str, output_format: str) -> Iterator[bytes]:
    if not (connection := _connect(folder)):
        raise Unavailable("sync has stopped. Run the query again.")
    with closing(connection), suppress(ConnectionError):
        connection.sendall(msgpack.packb([sql, output_format]))
        for part in _received(connection):
            if part is None:
                return
            if isinstance(part, str):
                raise Fatal(part)
            yield part
    raise Unavailable("sync stopped before it had answered. Run the query again.")


def _received(connection: socket.socket) -> Iterator[Any]:
    unpacker = msgpack.Unpacker()
    while data := connection.recv(_PIECE):
        unpacker.feed(data)
        yield from unpacker


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's address has room for about a hundred bytes, and a folder's path may be longer."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{handle}/{_FILE}" if sys.platform == "linux" else str(folder / _FILE)
    finally:
        os.close(handle)
