"""One loopback address in front of servers, as a proxy or a moving name would be."""

import socket
import threading
from contextlib import suppress


class Switchboard:
    """New connections go to `server`, which may be changed at any time."""

    def __init__(self, server):
        self.server = server
        self._sockets, self._silenced = [], set()

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._accept)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self.hang_up()
        for each in self._listener, *self._sockets:
            each.close()

    def url(self, database):
        return f"mysql://reader:reader@127.0.0.1:{self.port}/{database}"

    def silence(self):
        """The present connections stay open, but nothing more gets through them."""
        self._silenced.update(self._sockets)

    def hang_up(self):
        for each in list(self._sockets):
            _hang_up(each)

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            try:
                far = socket.create_connection(("127.0.0.1", self.server.port))
            except OSError:
                near.close()
                continue
            self._sockets += near, far
            for ends in (near, far), (far, near):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, origin, destination):
        with suppress(OSError):
            while (data := origin.recv(1 << 16)) and origin not in self._silenced:
                destination.sendall(data)
        if origin not in self._silenced:
            _hang_up(destination)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
