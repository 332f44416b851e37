"""A mysql:// URL, taken apart."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from changes import passwords
from changes.errors import Fatal

_FORM = (
    "Write it as mysql://user:password@host:port/database,"
    " with any of / ? # @ % [ ] in the password percent-encoded."
)
_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_OPTIONS = ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    user: str
    password: bytes = field(repr=False)
    database: str
    ssl_mode: str
    ssl_context: ssl.SSLContext | None
    """None if TLS is disabled."""
    identity: str | None = None
    """The one server that may answer here, once that is known."""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_address(url: str) -> Address:
    """No message repeats a part of the URL: in a mistyped one, any part may be the password."""
    try:
        parts = urlsplit(url)
        port = parts.port or 3306
    except ValueError:
        raise Fatal(f"The MySQL address has no valid host and port. {_FORM}") from None
    if "@" in parts.path + parts.query or parts.fragment:
        raise Fatal(f"The MySQL address is cut short by a special character. {_FORM}")
    database = unquote(parts.path.strip("/"))
    for part, value in ("user", parts.username), ("host", parts.hostname), ("database", database):
        if not value:
            raise Fatal(f"The MySQL address names no {part}. {_FORM}")
    options = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))
    if options.keys() - _OPTIONS:
        raise Fatal(f"The MySQL address has an unknown option. It takes {', '.join(_OPTIONS)}.")
    for option, value in options.items():
        if not value:
            raise Fatal(f"The MySQL address gives no value for {option}.")
    ssl_mode = _ssl_mode(options)
    return Address(
        host=parts.hostname or "",
        port=port,
        user=unquote(parts.username or ""),
        password=unquote_to_bytes(parts.password or "")
        or passwords.from_environment(passwords.MYSQL),
        database=database,
        ssl_mode=ssl_mode,
        ssl_context=_ssl_context(ssl_mode, options),
    )


def _ssl_mode(options: dict[str, str]) -> str:
    """As with the mysql client, naming a CA asks for it to be checked."""
    mode = options.get("ssl-mode", "VERIFY_CA" if "ssl-ca" in options else "PREFERRED").upper()
    if mode not in _SSL_MODES:
        raise Fatal(f"ssl-mode must be one of {', '.join(_SSL_MODES)}.")
    if mode == "VERIFY_CA" and "ssl-ca" not in options:
        raise Fatal("ssl-mode=VERIFY_CA needs the CA's certificate. Add ssl-ca=FILE.")
    if "ssl-key" in options and "ssl-cert" not in options:
        raise Fatal("ssl-key needs the certificate that it belongs to. Add ssl-cert=FILE.")
    return mode


def _ssl_context(mode: str, options: dict[str, str]) -> ssl.SSLContext | None:
    if mode == "DISABLED":
        return None
    # Python's default context is strict about extensions that MySQL's own certificates lack.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    if not mode.startswith("VERIFY"):
        context.verify_mode = ssl.CERT_NONE
    elif "ssl-ca" in options:
        with _loading("ssl-ca"):
            context.load_verify_locations(options["ssl-ca"])
    else:
        context.load_default_certs()
    if "ssl-cert" in options:
        with _loading("ssl-cert or ssl-key"):
            # Without a passphrase, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"), password="")
    return context


@contextmanager
def _loading(option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise Fatal(
            f"Cannot load the file in {option}: {error}. It must be PEM, with no passphrase."
        ) from None
