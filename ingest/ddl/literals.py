"""Reads a value as it is written in DEFAULT or among the labels of an ENUM."""

from dataclasses import dataclass

from ingest.ddl.charsets import WIDE, decode, holds
from ingest.ddl.reader import Reader
from ingest.ddl.session import Dialect, Mode, Unreadable, modern
from ingest.ddl.tokens import Lexeme


@dataclass(frozen=True)
class Null:
    pass


@dataclass(frozen=True)
class Number:
    text: str


@dataclass(frozen=True)
class Text:
    data: bytes
    charset: str
    via: str
    """The character set that the server converts it to first."""

    def characters(self, target: str, server: Dialect) -> str:
        """What it reads as in a column of the target character set."""
        source = target if "binary" in (self.charset, self.via) else self.charset
        if source in WIDE or source == "binary":
            raise Unreadable
        text = decode(self.data, source, server)
        converted = self.via not in (source, "binary")
        if not holds(target, text, server) or (converted and not holds(self.via, text, server)):
            raise Unreadable
        return text

    def raw(self) -> bytes:
        """What it is in a binary column."""
        unchanged = self.charset == self.via or self.via == "binary"
        plain = self.data.isascii() and not {self.charset, self.via} & {"swe7", "sjis", *WIDE}
        if self.via in WIDE or not (unchanged or plain):
            raise Unreadable
        return self.data


@dataclass(frozen=True)
class Bits:
    """A hexadecimal or bit literal: a number or a string, as its place demands."""

    data: bytes


@dataclass(frozen=True)
class Now:
    scale: int


@dataclass(frozen=True)
class Computed:
    """Anything whose value takes a server to find."""


Literal = Null | Number | Text | Bits | Now | Computed

_NOW = ("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP")


def read_literal(reader: Reader) -> Literal:
    if reader.take("NULL"):
        return Null()
    if truth := reader.take("TRUE", "FALSE"):
        return Number("1" if truth == "TRUE" else "0")
    if reader.take(*_NOW):
        inside = reader.group() if reader.at("(") else None
        return Now(0 if inside is None or inside.done else inside.integer())
    sign = reader.take("-", "+")
    if reader.peek().lexeme is Lexeme.NUMBER:
        return Number(sign.strip("+") + reader.next().text)
    if sign:
        raise Unreadable
    if reader.peek().lexeme in (Lexeme.HEX, Lexeme.BITS):
        return Bits(reader.next().data)
    if reader.peek().lexeme is Lexeme.STRING or reader.peek().keyword.startswith("_"):
        return _text(reader)
    # A typed literal such as DATE '2020-01-01', or one of MariaDB's bare function calls.
    if reader.take("DATE", "TIME", "TIMESTAMP") and reader.peek().lexeme is Lexeme.STRING:
        reader.next()
        return Computed()
    if reader.peek().lexeme is Lexeme.WORD and reader.peek(1).keyword == "(":
        reader.next()
    reader.group()
    return Computed()


def _text(reader: Reader) -> Literal:
    session = reader.session
    charset, via = session.client_charset, session.connection_charset
    if reader.peek().lexeme is Lexeme.WORD:
        charset = via = modern(reader.next().text[1:])
        if charset not in map(modern, session.server.charset_widths):
            raise Unreadable
    first = reader.next()
    if first.lexeme not in (Lexeme.STRING, Lexeme.HEX, Lexeme.BITS):
        raise Unreadable
    if first.text == "N":
        charset = via = "utf8mb3"
    data = first.data
    while reader.peek().lexeme is Lexeme.STRING:
        data += reader.next().data
        # MySQL joins the bytes, though it may have converted only some of the strings.
        converts = session.connection_charset != session.client_charset
        if converts or (not data.isascii() and charset != session.client_charset):
            return Computed()
    if not data and Mode.EMPTY_STRING_IS_NULL in session.mode:
        raise Unreadable
    # The server prints a question mark for each character outside the basic plane.
    if reader.printed and b"?" in data:
        return Computed()
    return Text(data, charset, via)
