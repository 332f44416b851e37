"""A blocking connection to one broker, with at most one request under way.

kafka-python supplies the protocol, the record batches and SASL. Its producer and consumer are not
used: they resend and reconnect unseen, which fencing cannot allow, and they report a wrong
password or certificate as a time-out.
"""

import io
import socket
import ssl
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import errors
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.broker_version_data import BrokerVersionData
from kafka.protocol.metadata import ApiVersionsRequest
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from changes.errors import Fatal, Unavailable
from changes.kafka.address import MECHANISMS, Address, Broker, Login

BROKER_TIMEOUT_MS = 30_000
"""How long a broker may wait for its replicas or its controller."""
DECODING_ERRORS = (errors.KafkaError, AssertionError, LookupError, ValueError, struct.error)
"""What kafka-python raises for bytes that it cannot read."""

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = BROKER_TIMEOUT_MS / 1000 + 10
# Brokers drop a connection that is idle for ten minutes, and some load balancers after four.
_IDLE_SECONDS = 180
_LARGEST_ANSWER = 128 << 20
_TLS_ALERT = b"\x15\x03"

# Kafka does not call these retriable, but starting again either cures or explains them.
_PASSING = (errors.UnknownError, errors.BrokerNotAvailableError, errors.OffsetOutOfRangeError)


def check(code: int, doing: str, detail: str | None = None) -> None:
    """Raise what a broker's error code stands for."""
    if not code:
        return
    error = errors.for_code(code)
    problem = f"Kafka refused to {doing}: {error.message}" + (f" ({detail})" if detail else "")
    if error.retriable or issubclass(error, _PASSING):
        raise Unavailable(problem)
    if issubclass(error, errors.AuthorizationError):
        raise Fatal(f"{problem}. Grant this user the rights that docs/kafka.md lists.")
    raise Fatal(f"{problem}. {error.description}")


class Connection:
    _socket: socket.socket
    _versions: BrokerVersionData
    _number: int
    _last_used: float
    _login_expires: float

    def __init__(self, address: Address, broker: Broker) -> None:
        self.broker = broker
        self._address = address
        self._open()

    def close(self) -> None:
        self._socket.close()

    def ask(self, request: Any) -> Any:
        self.send(request)
        return self.receive()

    def send(self, request: Any) -> None:
        if time.monotonic() > min(self._last_used + _IDLE_SECONDS, self._login_expires):
            self.close()
            self._open()
        if request.API_VERSION is None:
            try:
                request.API_VERSION = self._versions.api_version(request)
            except errors.IncompatibleBrokerVersion as error:
                raise Fatal(f"{self.broker} is not a broker of Kafka 2.4 or later.") from error
        self._number = (self._number + 1) % (1 << 31)
        request.with_header(correlation_id=self._number, client_id="binhouse")
        self._answer_type = request.header.get_response_class()
        with self._network():
            self._socket.sendall(request.encode(framed=True, header=True))
        self._last_used = time.monotonic()

    def receive(self) -> Any:
        with self._network():
            prefix = self._read(4)
            if (size := int.from_bytes(prefix)) > _LARGEST_ANSWER:
                raise self._not_an_answer(prefix)
            answer = self._read(size)
        head = io.BytesIO(answer[:1024])
        try:
            if self._answer_type.parse_header(head).correlation_id != self._number:
                raise Unavailable(f"Kafka at {self.broker} answered another request.")
            return self._answer_type.decode(memoryview(answer)[head.tell() :])
        except DECODING_ERRORS as error:
            raise self._not_an_answer(prefix) from error

    def _not_an_answer(self, prefix: bytearray) -> Exception:
        if self._number > 1:
            return Unavailable(f"An answer from Kafka at {self.broker} is damaged.")
        if prefix.startswith(_TLS_ALERT):
            return Fatal(f"Kafka at {self.broker} expects TLS. Add ?tls=true to its address.")
        return Fatal(f"{self.broker} does not answer as Kafka does. Check the port.")

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self._socket.recv_into(rest)):
                raise ConnectionError("the connection was closed")
            rest = rest[count:]
        return data

    def _open(self) -> None:
        self._number = 0
        self._last_used = time.monotonic()
        self._login_expires = float("inf")
        with self._network():
            self._socket = socket.create_connection(self.broker, _CONNECT_SECONDS)
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._address.tls:
                with self._network(" Does this port use TLS?"):
                    self._socket = self._address.tls.wrap_socket(
                        self._socket, server_hostname=self.broker.host
                    )
            offered = self.ask(ApiVersionsRequest(version=0)).api_keys
            self._versions = BrokerVersionData(
                api_versions={api.api_key: (api.min_version, api.max_version) for api in offered}
            )
            if self._address.login:
                self._log_in(self._address.login)
            self._socket.settimeout(_ANSWER_SECONDS)
        except BaseException:
            self.close()
            raise

    def _log_in(self, login: Login) -> None:
        began = time.monotonic()
        answer = self.ask(SaslHandshakeRequest(mechanism=login.mechanism))
        if answer.error_code and not answer.mechanisms:
            raise Fatal(f"Kafka at {self.broker} takes no login. Leave out user and password.")
        if answer.error_code:
            raise Fatal(
                f"Kafka at {self.broker} does not offer {login.mechanism}. Add ?sasl=NAME to its"
                f" address; it offers {', '.join(answer.mechanisms).lower()}."
            )
        sasl = get_sasl_mechanism(login.mechanism)(
            sasl_mechanism=login.mechanism,
            sasl_plain_username=login.user,
            sasl_plain_password=login.password,
        )
        while not sasl.is_done():
            answer = self.ask(SaslAuthenticateRequest(auth_bytes=sasl.auth_bytes()))
            if answer.error_code:
                raise Fatal(
                    f"Kafka at {self.broker} refused the {login.mechanism} login of {login.user}."
                    " Check the user, the password and the option sasl."
                )
            try:
                sasl.receive(bytes(answer.auth_bytes))
            except (KeyError, ValueError) as error:
                raise Fatal(f"{self.broker} failed to prove that it knows this user.") from error
        if answer.session_lifetime_ms:
            self._login_expires = began + answer.session_lifetime_ms / 1000 * 0.8

    @contextmanager
    def _network(self, hint: str = "") -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise Fatal(
                f"The certificate of Kafka at {self.broker} is not trusted: {error.verify_message}."
                " Use a host name that it lists, and name its authority with ?tls_ca=FILE."
            ) from error
        except OSError as error:
            if isinstance(error, ssl.SSLError) and "CERTIFICATE" in (error.reason or ""):
                raise Fatal(
                    f"Kafka at {self.broker} wants a client certificate that it trusts."
                    " Give one with ?tls_cert=FILE&tls_key=FILE."
                ) from error
            raise Unavailable(f"Cannot reach Kafka at {self.broker}: {error}.{hint}") from error


def ask_any(address: Address, request: Any) -> Any:
    """Ask the first broker of the address that answers."""
    problems = []
    for broker in address.brokers:
        try:
            with closing(Connection(address, broker)) as connection:
                try:
                    return connection.ask(request)
                except Unavailable:
                    if not address.login:
                        _refuse_if_login_is_needed(address, broker)
                    raise
        except Unavailable as error:
            problems.append(str(error))
    raise Unavailable(" ".join(problems))


def _refuse_if_login_is_needed(address: Address, broker: Broker) -> None:
    """A broker that wants a login hangs up without a word on any other request."""
    with closing(Connection(address, broker)) as connection:
        offered = connection.ask(SaslHandshakeRequest(mechanism=MECHANISMS[0])).mechanisms
    if offered:
        raise Fatal(
            f"Kafka at {broker} needs a login. Use kafka://user:password@{broker}/TOPIC?sasl=NAME;"
            f" it offers {', '.join(offered).lower()}."
        )
