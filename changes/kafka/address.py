"""kafka://[user:password@]host:port[,host:port]/topic[?options]"""

import re
import ssl
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from changes import passwords
from changes.errors import Fatal

FORM = "kafka://[user:password@]host:port[,host:port]/topic[?options]"
OPTIONS = ("tls", "tls_ca", "tls_cert", "tls_key", "sasl", "group")
MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")

_URL = re.compile(
    r"kafka://(?:(?P<login>[^/?]*)@)?(?P<brokers>[^/?@]+)/(?P<topic>[^?@]*)(?:\?(?P<options>[^@]*))?"
)
_BROKER = re.compile(r"(?:(?P<name>[\w.-]+)|\[(?P<ipv6>[\da-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?")
# Kafka allows 249 characters, and the requests topic adds nine.
_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,240}")


class Broker(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Login:
    mechanism: str
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Address:
    brokers: tuple[Broker, ...]
    topic: str
    tls: ssl.SSLContext | None
    login: Login | None
    group: str

    @property
    def requests_topic(self) -> str:
        return f"{self.topic}.requests"


def parse(url: str) -> Address:
    """No error quotes the URL: in a malformed one, any part may be a piece of the password."""
    found = _URL.fullmatch(url)
    if not found:
        raise Fatal(
            f"A Kafka address looks like {FORM}."
            " In a password or an option, write / as %2F, ? as %3F and @ as %40."
        )
    if not _TOPIC.fullmatch(found["topic"]):
        raise Fatal(f"A topic's name has 1 to 240 letters, digits, '.', '_' or '-': {FORM}")
    options = dict(parse_qsl(found["options"] or "", keep_blank_values=True))
    if options.keys() - OPTIONS:
        raise Fatal(f"The Kafka address has an unknown option. Use: {', '.join(OPTIONS)}")
    return Address(
        tuple(map(_broker, found["brokers"].split(","))),
        found["topic"],
        _tls(options),
        _login(found["login"], options),
        options.get("group", ""),
    )


def _broker(text: str) -> Broker:
    found = _BROKER.fullmatch(text)
    if not found or not 0 < (port := int(found["port"] or 9092)) < 1 << 16:
        raise Fatal(f"A broker is written host:port, as in {FORM}")
    return Broker(found["name"] or found["ipv6"], port)


def _login(text: str | None, options: dict[str, str]) -> Login | None:
    if text is None and "sasl" not in options:
        return None
    user, _, password = (text or "").partition(":")
    password = unquote(password) or passwords.text_from_environment(passwords.KAFKA)
    if not user or not password:
        raise Fatal(
            f"SASL needs both a user and a password: {FORM}."
            f" The password can also be in {passwords.KAFKA} or {passwords.KAFKA}_FILE."
        )
    mechanism = options.get("sasl", MECHANISMS[0]).upper()
    if mechanism not in MECHANISMS:
        raise Fatal(f"The option sasl must be one of: {', '.join(MECHANISMS).lower()}")
    return Login(mechanism, unquote(user), password)


def _tls(options: dict[str, str]) -> ssl.SSLContext | None:
    files = {name: path for name, path in options.items() if name.startswith("tls_")}
    wanted = options.get("tls", "true" if files else "false")
    if wanted == "false" and not files:
        return None
    if wanted != "true":
        raise Fatal("The option tls must be true or false, and true if a tls_ file is given.")
    if "tls_key" in files and "tls_cert" not in files:
        raise Fatal("The option tls_key needs tls_cert beside it.")
    try:
        context = ssl.create_default_context(cafile=files.get("tls_ca"))
        if "tls_cert" in files:
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(files["tls_cert"], files.get("tls_key"), password="")
    except OSError as error:
        named = ", ".join(f"{name}={path}" for name, path in files.items())
        raise Fatal(f"Cannot load {named}: {error}. Give PEM files, unencrypted.") from None
    return context
