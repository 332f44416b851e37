"""clickhouse[s]://[user[:password]@]host[:port][,host[:port]][/name][?options]"""

import re
import ssl
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from changes import passwords
from changes.errors import Fatal
from storage.site import DEFAULT_NAME

FORM = "clickhouse[s]://user:password@host:port[/name][?options]"
OPTIONS = ("cluster", "secure", "tls_ca")

_SCHEMES = ("clickhouse://", "clickhouses://", "https://")
_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<login>[^/?]*)@)?(?P<hosts>[^/?@]+)"
    r"(?:/(?P<name>[^?@]*))?(?:\?(?P<options>[^@]*))?"
)
_HOST = re.compile(r"(?:(?P<name>[\w.-]+)|\[(?P<ipv6>[\da-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?")
_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_TAKEN = re.compile(r"system|information_schema|.*_(data|versions|writer(_.*)?)")


class Host(NamedTuple):
    name: str
    port: int

    def __str__(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


@dataclass(frozen=True)
class Address:
    hosts: tuple[Host, ...]
    name: str
    """The store's: see `Site.books`."""
    user: str
    password: str = field(repr=False)
    secure: bool
    tls_ca: str | None
    cluster: str


def is_server(target: str) -> bool:
    return target.startswith(_SCHEMES)


def parse(url: str) -> Address:
    """No error quotes the URL: in a malformed one, any part may be a piece of the password."""
    found = _URL.fullmatch(url)
    if not found:
        raise Fatal(
            f"A ClickHouse address looks like {FORM}."
            " In a password or an option, write / as %2F, ? as %3F and @ as %40."
        )
    options = dict(parse_qsl(found["options"] or "", keep_blank_values=True))
    if options.keys() - OPTIONS or not all(options.values()):
        raise Fatal(
            f"The ClickHouse address has an unknown or empty option. Use: {', '.join(OPTIONS)}"
        )
    if options.get("secure", "true") != "true":
        raise Fatal(
            "The option secure can only be true. For plain HTTP, write clickhouse:// alone."
        )
    secure = found["scheme"] != "clickhouse" or "secure" in options
    hosts = tuple(_host(text, secure) for text in found["hosts"].split(","))
    if len(hosts) > 1 and "cluster" not in options:
        raise Fatal("Several hosts must be those of one cluster. Name it: ?cluster=NAME")
    if "tls_ca" in options:
        _check_authority(options["tls_ca"], secure)
    user, _, password = (found["login"] or "").partition(":")
    return Address(
        hosts,
        _name(found["name"]),
        unquote(user) or "default",
        unquote(password) or passwords.text_from_environment(passwords.CLICKHOUSE),
        secure,
        options.get("tls_ca"),
        options.get("cluster", ""),
    )


def _host(text: str, secure: bool) -> Host:
    found = _HOST.fullmatch(text)
    if not found or not 0 < (port := int(found["port"] or (8443 if secure else 8123))) < 1 << 16:
        raise Fatal(f"A ClickHouse server is written host:port, as in {FORM}")
    return Host(found["name"] or found["ipv6"], port)


def _name(text: str | None) -> str:
    # Addresses that are copied from other tools often end with ClickHouse's default database.
    if not text or text == "default":
        return DEFAULT_NAME
    if not _NAME.fullmatch(text) or _TAKEN.fullmatch(text):
        raise Fatal(
            "A store's name has 1 to 64 small letters, digits or '_', begins with a letter, is not"
            f" one of ClickHouse's own, and does not end in _data, _versions or _writer: {FORM}"
        )
    return text


def _check_authority(path: str, secure: bool) -> None:
    if not secure:
        raise Fatal("The option tls_ca needs an address that begins with clickhouses://.")
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise Fatal(f"Cannot load tls_ca={path}: {error}. Give a PEM file.") from None
