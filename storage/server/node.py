"""One server's HTTP interface, and what each of its failures means."""

import logging
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.exceptions import ClickHouseError
from clickhouse_connect.driver.external import ExternalData
from clickhouse_connect.driver.httputil import all_managers, get_pool_manager
from urllib3.exceptions import HTTPError

from changes import passwords
from changes.errors import Fatal, Unavailable
from storage.engine import failure, tuples
from storage.server.address import Address, Host

GIVEN = "given"

_CONNECTIONS = 16
_CONNECT_SECONDS = 5
_SILENT_SECONDS = 60
"""A server that is at work on a long statement sends word of its progress before this."""
_MERGE_SECONDS = 24 * 3600
"""OPTIMIZE sends no word until it is done."""
_LONGEST_QUERY_IN_URL = 100_000
_PIECE = 1 << 20

OUT_OF_MEMORY = 241
_BUSY = {202, OUT_OF_MEMORY, 252}  # Too many queries, and too many parts.
_BAD_LOGIN = {192, 193, 194, 195, 516}
_NOT_ALLOWED = {164, 291, 392, 452, 497}

# It logs each failure that it also raises, which Python would print where no log is set up.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


class Busy(Unavailable):
    """The server has ended the statement for lack of room, so it can be sent again."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Node:
    """Any thread may use it."""

    def __init__(self, address: Address, host: Host) -> None:
        self.host, self._address, self._user = host, address, address.user
        self.settings: dict[str, object] = {}
        """Sent with each statement but a reader's."""
        self.fence = ""
        """The database in which statements run. See `storage.server.lease`."""
        self._pool = get_pool_manager(ca_cert=address.tls_ca, maxsize=_CONNECTIONS)
        try:
            self._client = self._new_client(_SILENT_SECONDS)
        except BaseException:
            self.close()
            raise
        self.version = str(self._client.server_version)
        self.own_settings: Mapping[str, Any] = self._client.server_settings
        """The user's, each with its `value` and whether it is `readonly`."""

    def close(self) -> None:
        self._pool.clear()
        all_managers.pop(self._pool, None)

    def ask(self, sql: str, given: pa.Table | None = None, **settings: object) -> pa.Table:
        client = self._patient_client if sql.startswith("OPTIMIZE ") else self._client
        parameters = self.settings | settings | {"default_format": "ArrowStream"}
        if self.fence:
            parameters["database"] = self.fence
        if given is None and len(sql.encode()) < _LONGEST_QUERY_IN_URL:
            # It reaches the server in one piece with the fence, so no pause can come between them.
            parameters["query"], sql = sql, ""
        with self._translated():
            answer = client.raw_query(
                sql, settings=parameters, external_data=None if given is None else _external(given)
            )
        # A KILL, and a statement ON CLUSTER, may answer in a format of their own.
        is_arrow = answer.startswith(b"\xff\xff\xff\xff")
        if answer and not is_arrow and (sql or str(parameters["query"])).startswith("SELECT"):
            raise Unavailable(f"ClickHouse at {self.host} gave an answer that cannot be read.")
        return pa.ipc.open_stream(answer).read_all() if is_arrow else pa.table({})

    def send(self, sql: str, structure: str, block: bytes) -> None:
        """A statement for which GIVEN is these rows, in RowBinary."""
        given = ExternalData(file_name=GIVEN, data=block, fmt="RowBinary", structure=structure)
        with self._translated():
            self._client.raw_query(sql, settings=self.settings, external_data=given)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return tuples(self.ask(sql))

    def user_query(self, sql: str, output_format: str) -> Iterator[bytes]:
        # The server holds the answer until it is whole, so that an error is never mixed into it.
        settings = {"default_format": output_format, "wait_end_of_query": 1}
        with self._translated(), closing(self._client.raw_stream(sql, settings=settings)) as answer:
            yield from answer.stream(_PIECE)

    @cached_property
    def _patient_client(self) -> Any:
        return self._new_client(_MERGE_SECONDS)

    def _new_client(self, silent_seconds: int) -> Any:
        with self._translated():
            client: Any = clickhouse_connect.get_client(
                interface="https" if self._address.secure else "http",
                host=self.host.name,
                port=self.host.port,
                username=self._user,
                password=self._address.password,
                client_name="binhouse",
                pool_mgr=self._pool,
                connect_timeout=_CONNECT_SECONDS,
                send_receive_timeout=silent_seconds,
                autogenerate_session_id=False,
                compress=False,
            )
        client.valid_transport_settings = {"query", "default_format"}.union(
            client.valid_transport_settings
        )
        return client

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, HTTPError, OSError) as error:
            raise self._meaning(error) from None

    def _meaning(self, error: BaseException) -> Exception:
        server = f"ClickHouse at {self.host}"
        said = re.sub(r" \(for url .*|\s*\(version \d.*", "", str(error), flags=re.DOTALL)
        answer = said.partition("server response: ")[2]
        if code := getattr(error, "code", None):
            message = f"Code: {code}. " + re.sub(r"^.*?Code: \d+\. ", "", answer, flags=re.DOTALL)
            return self._refusal(server, code, failure(message))
        if status := re.search(r"HTTP status (\d+)", said):
            if status[1].startswith("5") or status[1] in ("408", "429"):
                return Unavailable(f"{server} answers with HTTP status {status[1]}.")
            return Fatal(
                f"{self.host} answers with HTTP status {status[1]}: {answer[:200]!r}. Name"
                " ClickHouse's HTTP port, by default 8123, or 8443 with clickhouses://."
            )
        while cause := error.__cause__ or error.__context__:
            error = cause
        if isinstance(error, ssl.SSLCertVerificationError) or "CertificateError" in repr(error):
            return Fatal(
                f"The certificate of {server} is not trusted: {error}. Use the host name that it"
                " is for, and if its authority is a private one, add ?tls_ca=FILE."
            )
        if isinstance(error, ssl.SSLError) and re.search("WRONG_VERSION|RECORD_LAYER", str(error)):
            return Fatal(f"{server} does not speak TLS. Use its HTTPS port, or clickhouse://.")
        return Unavailable(f"No answer from {server}: {error}")

    def _refusal(self, server: str, code: int, meaning: Exception) -> Exception:
        if code in _BAD_LOGIN:
            return Fatal(
                f"{server} does not accept the user {self._user} with this password."
                f" Give the right one in the address or in {passwords.CLICKHOUSE}."
            )
        if code in _NOT_ALLOWED:
            return Fatal(f"{server} does not let the user {self._user} do this: {meaning}")
        if self.fence and self.fence in str(meaning) and code in (81, 395):
            return Unavailable(f"{server} no longer takes this run's statements.")
        return Busy(str(meaning), code) if code in _BUSY else meaning


def _external(given: pa.Table) -> ExternalData:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, given.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as writer:
        writer.write_table(given.combine_chunks())
    structure = [
        f"{name} Nullable({_type(column.type)})"
        if column.null_count
        else f"{name} {_type(column.type)}"
        for name, column in zip(given.column_names, given.columns, strict=True)
    ]
    return ExternalData(
        file_name=GIVEN, data=sink.getvalue().to_pybytes(), fmt="ArrowStream", structure=structure
    )


def _type(arrow: pa.DataType) -> str:
    if pa.types.is_integer(arrow):
        return f"{'U' * pa.types.is_unsigned_integer(arrow)}Int{arrow.bit_width}"
    if pa.types.is_floating(arrow):
        return f"Float{arrow.bit_width}"
    if pa.types.is_decimal(arrow):
        return f"Decimal({arrow.precision}, {arrow.scale})"
    if pa.types.is_timestamp(arrow):
        return "DateTime64(6, 'UTC')"
    return "Date32" if pa.types.is_date32(arrow) else "String"
