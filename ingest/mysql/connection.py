"""One connection to MySQL, and what each of its failures means."""

import io
import re
import select
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import pymysql

from changes import passwords
from changes.errors import Fatal, Unavailable
from changes.schema import Name
from ingest.mysql.address import Address

# Whatever the server's defaults are, values must come unpadded, in UTC, and all of them.
_SESSION = (
    "SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_big_selects = 1,"
    " sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, sql_buffer_result = 0,"
    " lock_wait_timeout = 10, net_write_timeout = 3600, wait_timeout = 86400"
    " /*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */"
)
SILENCE_SECONDS = 15
"""After this long without a byte, a connection has to show that it is alive."""
_LONGEST_UNEXPLAINED_SILENCE = 600
_AT_WORK = (
    "SELECT 1 FROM information_schema.processlist WHERE id = %s"
    " AND command IN ('Query', 'Prepare', 'Execute')"
    " AND COALESCE(state, '') NOT IN ('Sending to client', 'Writing to net')"
)
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_KEEP_ALIVE["TCP_USER_TIMEOUT"] = 25_000  # No probe is sent while a request is unacknowledged.

_BAD_LOGIN = (1045, 1698, 1862, 1820, 3118, 1130)
_NEEDS_TLS = (3159, 2026)
_TLS_REFUSAL = re.compile(r"CERTIFICATE_VERIFY_FAILED|_ALERT_|UNSUPPORTED_PROTOCOL")
_UNKNOWN_LOGIN_METHOD = 2059
_PASSING = (
    1037, 1038, 1040, 1041, 1043, 1053, 1077, 1152, 1158, 1159, 1160, 1161, 1203, 1213, 1226,
    1317, 1927, 3032, 3169, 4031,
)  # fmt: skip
_CLIENT_ERRORS = range(2000, 3000)


class Refused(Exception):
    """MySQL is there and said no. The caller knows what that means for its statement."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{message} (MySQL error {code})")
        self.code = code


class _PatientReader(io.RawIOBase):
    """A socket's own file cannot be read again after a time-out."""

    def __init__(self, source: socket.socket, on_silence: Callable[[float], None]) -> None:
        self._source, self._on_silence = source, on_silence

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        silent_seconds = 0.0
        while True:
            try:
                return self._source.recv_into(buffer)
            except TimeoutError as error:
                if error.errno:  # TCP itself has given up.
                    raise
            silent_seconds += SILENCE_SECONDS
            self._on_silence(silent_seconds)


class Connection:
    def __init__(self, address: Address) -> None:
        self.address = address
        client: Any = pymysql.connect(
            host=address.host,
            port=address.port,
            user=address.user,
            password=address.password,
            charset="utf8mb4",
            autocommit=True,
            ssl_disabled=True,
            read_timeout=10,  # Something that is not MySQL may accept and never greet.
            program_name="binhouse",
            defer_connect=True,
        )
        # PyMySQL's arguments cannot ask for TLS that is optional and yet has a context of ours.
        client.ssl, client.ctx = bool(address.ssl_context), address.ssl_context
        client._ssl_required = address.ssl_mode != "PREFERRED"
        self._client = client
        self._open()
        self.socket: socket.socket = client._sock
        for option, value in _KEEP_ALIVE.items():
            if hasattr(socket, option):
                self.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        try:
            self.rows(_SESSION)
            self._number, self.identity = self._identify()
        except BaseException:
            self.close()
            raise
        client._read_timeout = SILENCE_SECONDS
        client._rfile.close()
        client._rfile = io.BufferedReader(_PatientReader(self.socket, self.check_silence))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(pymysql.Error, OSError):
            self._client.close()

    def interrupt(self) -> None:
        """Make another thread's wait on this connection fail now."""
        with suppress(OSError):
            # Closing then resets it. Otherwise MySQL may go on waiting to send, with its locks.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def check_silence(self, seconds: float) -> None:
        """Raises `OSError` if the awaited answer was lost, and is not just slow.

        A proxy that has lost its other side still answers TCP's probes. So MySQL is asked, on a
        new connection, whether it is at work for this one.
        """
        try:
            with Connection(self.address) as other:
                lost = not other.rows(_AT_WORK, [self._number])
        except (Unavailable, Fatal, Refused):
            lost = seconds >= _LONGEST_UNEXPLAINED_SILENCE
        readable = select.poll()
        readable.register(self.socket, select.POLLIN)
        if lost and not readable.poll(1000):  # It may have finished just now.
            raise ConnectionError(f"no answer for {seconds:.0f} s")

    def rows(self, sql: str, args: Sequence[object] | None = None) -> Sequence[Sequence[Any]]:
        with self.failures(), self._client.cursor() as cursor:
            cursor.execute(sql, args)
            found: Sequence[Sequence[Any]] = cursor.fetchall()
            return found

    def send(self, command: int, payload: bytes) -> None:
        """Begin a command whose answer the caller reads."""
        with self.failures():
            self._client._execute_command(command, payload)

    def packet(self) -> bytes:
        with self.failures():
            return bytes(self._client._read_packet().get_all_data())

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.Error, OSError) as error:
            code, message = _code_and_message(error)
            if code in _PASSING or code in _CLIENT_ERRORS or not code:
                raise Unavailable(f"Lost MySQL at {self.address}: {message}") from None
            raise Refused(code, message) from None

    def _identify(self) -> tuple[int, str]:
        """Behind a proxy or a moving name, each connection may reach another server."""
        [(version, number)] = self.rows("SELECT @@version, CONNECTION_ID()")
        mariadb = "mariadb" in version.lower()
        [(identity,)] = self.rows(
            "SELECT CONCAT('server_id ', @@server_id)" if mariadb else "SELECT @@server_uuid"
        )
        if self.address.identity not in (None, identity):
            raise Unavailable(
                f"Two servers answered at {self.address}: {self.address.identity} and {identity}."
                " The address must lead to one server at a time, and not to a load balancer"
            )
        return number, str(identity)

    def _open(self) -> None:
        try:
            self._client.connect()
        except (pymysql.Error, OSError, RuntimeError) as error:
            code, message = _code_and_message(error)
            if code in _BAD_LOGIN:
                raise Fatal(
                    f"MySQL at {self.address} refused the login: {message}. Check the user, any"
                    " TLS that it requires, and the password, which comes from the address,"
                    f" {passwords.MYSQL} or {passwords.MYSQL}_FILE."
                ) from None
            # PyMySQL raises RuntimeError for a method that needs a library which is not there.
            if code == _UNKNOWN_LOGIN_METHOD or isinstance(error, RuntimeError):
                raise Fatal(
                    f"Cannot log in to MySQL at {self.address} by this user's method: {message}."
                    " Give the user caching_sha2_password or mysql_native_password."
                ) from None
            if code in _NEEDS_TLS or _TLS_REFUSAL.search(message):
                raise Fatal(
                    f"Cannot agree on TLS with MySQL at {self.address}: {message}."
                    " Check ssl-mode, ssl-ca and ssl-cert in the address."
                ) from None
            # A server that rejects our certificate may hang up before its reason can be read.
            advice = "that it trusts any ssl-cert" if self._client._secure else "the host and port"
            raise Unavailable(
                f"Cannot reach MySQL at {self.address}: {message}."
                f" Check {advice}, and that it is running."
            ) from None


def quoted(name: str | Name) -> str:
    if isinstance(name, Name):
        return f"{quoted(name.database)}.{quoted(name.table)}"
    return "`" + name.replace("`", "``") + "`"


def _code_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, pymysql.Error) and len(error.args) == 2:
        return error.args[0], str(error.args[1]) or "the connection is closed"
    return 0, str(error)
