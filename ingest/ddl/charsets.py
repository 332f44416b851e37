"""Which collation a declaration means, and what text is certain to survive in a character set."""

from dataclasses import dataclass

from ingest.ddl.session import Dialect, Session, Unreadable, modern
from ingest.kernels.core import Malformed

WIDE = frozenset({"ucs2", "utf16", "utf16le", "utf32"})
UTF8 = frozenset({"utf8mb3", "utf8mb4"})
_ALL_OF_UNICODE = frozenset({"utf8mb4", "utf16", "utf16le", "utf32"})
_BASIC_PLANE = frozenset({"utf8mb3", "ucs2"})
_NOT_ASCII = WIDE | {"swe7"}


@dataclass(frozen=True)
class Declared:
    """What a column, table or database says of its text. Each part may be left out."""

    charset: str = ""
    collation: str = ""
    binary: bool = False

    def resolve(self, inherited: str | None, session: Session) -> str:
        if self.collation and not self.binary:
            collation = modern(self.collation)
        elif self.collation or not (self.charset or inherited):
            raise Unreadable
        elif self.charset and not self.binary:
            collation = _default_collation(modern(self.charset), session)
        else:
            collation = modern(self.charset or inherited or "")
            if self.binary and collation != "binary":
                collation = f"{collation.partition('_')[0]}_bin"
        # This also refuses DEFAULT, and MariaDB's collations that name no character set.
        if collation not in map(modern, session.server.collations.values()):
            raise Unreadable
        return collation


def width(charset: str, server: Dialect) -> int:
    for name, size in server.charset_widths.items():
        if modern(name) == charset:
            return size
    raise Unreadable


def decode_name(data: bytes, session: Session) -> str:
    charset = session.client_charset
    return decode(data, "utf8mb4" if charset == "binary" else charset, session.server)


def decode(data: bytes, charset: str, server: Dialect) -> str:
    if data.isascii() and charset not in _NOT_ASCII:
        return data.decode()
    try:
        text = data.decode() if charset in UTF8 else server.decode(data, charset)
    except (ValueError, Malformed):
        raise Unreadable from None
    if charset not in WIDE and text.count("?") != data.count(b"?"):
        raise Unreadable  # A code that Unicode lacks.
    return text


def holds(charset: str, text: str, server: Dialect) -> bool:
    """Whether each character has exactly one code, so that it comes back as it went in."""
    if charset in _ALL_OF_UNICODE:
        return True
    if charset in _BASIC_PLANE:
        return all(ord(character) <= 0xFFFF for character in text)
    if width(charset, server) > 1:
        # The Japanese sets have a second code for each of these two.
        return text.isascii() and not {"\\", "~"} & set(text)
    if text.isascii() and charset not in _NOT_ASCII:
        return True
    try:
        repertoire = server.decode(bytes(range(256)), charset)
    except (ValueError, Malformed):
        return False
    return all(repertoire.count(character) == 1 for character in text)


def _default_collation(charset: str, session: Session) -> str:
    server = session.server
    if server.mariadb and server.version >= (11, 2):
        raise Unreadable  # `character_set_collations` lets a session choose another.
    if charset == "utf8mb4" and session.utf8mb4_collation:
        return session.utf8mb4_collation
    for name, collation in server.default_collations.items():
        if modern(name) == charset:
            return modern(collation)
    raise Unreadable
