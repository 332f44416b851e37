"""As much of ClickHouse's HTTP interface as its clients need in order to read."""

import hmac
import logging
import re
import select
import socket
from base64 import b64decode
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from email import message_from_bytes, policy
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from binhouse.listening import Handler, Place, parse_place, serving
from binhouse.query_port.guard import Refused
from binhouse.query_port.sessions import LONGEST_STATEMENT, Sessions, Statement
from changes import passwords
from changes.errors import Fatal
from storage.embedded import Embedded

PASSWORD = "BINHOUSE_QUERY_PASSWORD"

_OPTION = "--query-port"
_SHORTEST_PASSWORD = 8
_HELD_BYTES = 1 << 20
"""An error within the first so many bytes of an answer can still have its status."""
_WITHOUT_EFFECT = {
    "buffer_size", "client_protocol_version", "enable_http_compression", "log_comment",
    "http_headers_progress_interval_ms", "password", "query_id", "quota_key", "readonly",
    "send_progress_in_http_headers", "session_check", "session_id", "session_timeout", "user",
    "wait_end_of_query", "cancel_http_readonly_queries_on_client_close",
}  # fmt: skip
_STATUSES = {"47": 404, "60": 404, "62": 400, "81": 404, "159": 408, "164": 403, "516": 403}

log = logging.getLogger(__name__)


class QueryPort(NamedTuple):
    place: Place
    password: bytes


def query_port(place: str, destination: str) -> QueryPort:
    """Refuses without touching anything."""
    if "://" in destination:
        raise Fatal(f"{_OPTION} is for a folder. A ClickHouse server has a port of its own.")
    password = passwords.from_environment(PASSWORD)
    if len(password) < _SHORTEST_PASSWORD:
        raise Fatal(
            f"{_OPTION} needs a password of at least {_SHORTEST_PASSWORD} characters, in"
            f" {PASSWORD} or in the file that {PASSWORD}_FILE names."
        )
    return QueryPort(parse_place(place, _OPTION), password)


def serve(port: QueryPort, engine: Embedded, stack: ExitStack) -> None:
    sessions, answering = stack.enter_context(closing(Sessions(engine))), set[socket.socket]()

    @stack.callback
    def hang_up() -> None:
        """A reader who has stopped reading would keep its session open."""
        for client in list(answering):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    handler = partial(_Requests, sessions, port.password, answering)
    place = stack.enter_context(serving(port.place, handler, _OPTION))
    log.info("ClickHouse clients can read the mirror at http://%s", place)


class _Requests(Handler):
    def __init__(
        self, sessions: Sessions, password: bytes, answering: set[socket.socket], *request: Any
    ) -> None:
        self._sessions, self._password, self._answering = sessions, password, answering
        super().__init__(*request)

    def do_GET(self) -> None:
        if self.path in ("/", "/ping") and self.command != "POST":
            self.reply(200, "Ok.\n")
            return
        self._answering.add(self.connection)
        try:
            fields = dict(parse_qsl(self.path.partition("?")[2], True, errors="strict"))
            body = self._body()
            if not hmac.compare_digest(self._given_password(fields), self._password):
                raise RuntimeError(
                    "Code: 516. DB::Exception: Authentication failed: the password is not right."
                    " (AUTHENTICATION_FAILED)"
                )
            statement = self._statement(fields, body)
            with closing(self._sessions.answer(statement, self._has_left)) as pieces:
                self._send(pieces)
        except ValueError:
            self._fail("Code: 62. DB::Exception: The request is not well formed, or not UTF-8.")
        except (Refused, RuntimeError) as error:
            self._fail(str(error))
        finally:
            self._answering.discard(self.connection)

    do_POST = do_GET

    def _has_left(self) -> bool:
        hang_ups = select.poll()
        hang_ups.register(self.connection, select.POLLRDHUP)
        return bool(hang_ups.poll(0))

    def _given_password(self, fields: dict[str, str]) -> bytes:
        """Any user name will do."""
        scheme, _, login = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            return b64decode(login).partition(b":")[2]
        key = self.headers.get("X-ClickHouse-Key", "").encode("latin-1")  # As it was sent.
        return key or fields.get("password", "").encode()

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)), LONGEST_STATEMENT)
        body = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            body += self._read(size, LONGEST_STATEMENT - len(body))
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(body)

    def _read(self, size: int, most: int) -> bytes:
        if not 0 <= size <= most:
            raise Refused(f"a request of over {LONGEST_STATEMENT >> 20} MB")
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError  # The first part of a statement may be a statement too.
        return data

    def _statement(self, fields: dict[str, str], body: bytes) -> Statement:
        packed = {fields.pop("compress", "0"), fields.pop("decompress", "0")} - {"0", "false"}
        if packed or self.headers.get("Content-Encoding", "identity") != "identity":
            raise Refused("compression. Turn that off in the client")
        if self.headers.get_content_type() == "multipart/form-data":
            fields, body = fields | _form(self.headers["Content-Type"], body), b""
        text = "\n".join(filter(None, (fields.pop("query", ""), body.decode())))
        output_format = fields.pop("default_format", self.headers.get("X-ClickHouse-Format", "TSV"))
        database = fields.pop("database", self.headers.get("X-ClickHouse-Database", ""))
        parameters = {
            name.removeprefix("param_"): fields.pop(name)
            for name in list(fields)
            if name.startswith("param_")
        }
        settings = {name: fields[name] for name in fields.keys() - _WITHOUT_EFFECT}
        return Statement(text, output_format, database, settings, parameters)

    def _send(self, pieces: Iterator[tuple[str, bytes]]) -> None:
        start = bytearray()
        for output_format, data in pieces:
            start += data
            headers = {"X-ClickHouse-Format": output_format, "X-ClickHouse-Summary": "{}"}
            if len(start) > _HELD_BYTES:
                break
        else:
            self.reply(200, bytes(start), _content_type(output_format), headers)
            return
        self.begin(200, _content_type(output_format), headers | {"Transfer-Encoding": "chunked"})
        try:
            for chunk in filter(None, chain([bytes(start)], (data for _, data in pieces))):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        except RuntimeError as error:
            # With no last chunk, so that no client takes the answer for whole.
            message, self.close_connection = f"\n{error}\n".encode(errors="replace"), True
            self.wfile.write(b"%x\r\n%b\r\n" % (len(message), message))
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _fail(self, message: str) -> None:
        code = found[1] if (found := re.search(r"Code: (\d+)", message)) else "1002"
        headers = {"X-ClickHouse-Exception-Code": code, "Connection": "close"}
        text = message.removeprefix("Streaming query failed: ")
        self.reply(_STATUSES.get(code, 500), f"{text}\n", headers=headers)


def _form(content_type: str, body: bytes) -> dict[str, str]:
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    fields = {}
    for part in message_from_bytes(head + body, policy=policy.HTTP).iter_parts():
        content = part.get_payload(decode=True)
        if part.get_filename() or not isinstance(content, bytes):
            raise Refused("external data")
        fields[str(part.get_param("name", header="Content-Disposition"))] = content.decode()
    return fields


def _content_type(output_format: str) -> str:
    name = output_format.lower()
    if name.startswith(("arrow", "native", "odbc", "parquet", "rowbinary")):
        return "application/octet-stream"
    return (
        f"{'application/json' if name in ('json', 'jsoncompact') else 'text/plain'}; charset=utf-8"
    )
