"""What binhouse's HTTP ports have in common."""

import re
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import Any, NamedTuple

from changes.errors import Fatal

_PLACE = re.compile(r"(?:(?:\[(?P<ipv6>[\da-fA-F:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>\d{1,5})")
_MOST_CONNECTIONS = 128


class Place(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_place(text: str, option: str) -> Place:
    found = _PLACE.fullmatch(text)
    if not found or int(found["port"]) >= 1 << 16:
        raise Fatal(f"{option} takes a port on loopback, or HOST:PORT, such as 0.0.0.0:9440.")
    return Place(found["ipv6"] or found["host"] or "127.0.0.1", int(found["port"]))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server_version, sys_version = "binhouse", ""
    timeout = 60
    disable_nagle_algorithm = True

    def reply(
        self,
        status: int,
        body: bytes | str,
        content_type: str = "text/plain; charset=utf-8",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        data = body.encode(errors="replace") if isinstance(body, str) else body
        self.begin(status, content_type, {"Content-Length": str(len(data)), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(data)

    def begin(self, status: int, content_type: str, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        always = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        for name, value in {"Content-Type": content_type, **always, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def is_misdirected(self) -> bool:
        """A web page can point a name of its own at loopback, and so read what listens there."""
        if not ip_address(self.server.socket.getsockname()[0]).is_loopback:  # type: ignore[attr-defined]
            return False
        host = re.sub(r":\d+$", "", self.headers.get("Host", "localhost")).lower()
        return not re.fullmatch(r"localhost|[\d.]+|\[[\da-f:.]+\]", host)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line may hold a password."""


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, place: Place, handler: Callable[..., Handler]) -> None:
        self.address_family = socket.AF_INET6 if ":" in place.host else socket.AF_INET
        self._seats = threading.Semaphore(_MOST_CONNECTIONS)
        super().__init__(place, handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._seats.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._seats.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Which only says that the client has left.
            super().handle_error(request, client_address)


@contextmanager
def serving(place: Place, handler: Callable[..., Handler], option: str) -> Iterator[Place]:
    """Gives the place with the port that the system chose, if 0 was asked for."""
    try:
        server = _Server(place, handler)
    except OSError as error:
        raise Fatal(
            f"Cannot listen on {place}: {error.strerror}. Give {option} another address."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="http", daemon=True).start()
        try:
            yield Place(place.host, server.server_address[1])
        finally:
            server.shutdown()
