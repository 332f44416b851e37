"""Splits a statement as the server's lexer does (sql_lex.cc).

It works on bytes, because a literal with an introducer need not be valid in the client's
character set, and lazily, because the first word of a huge INSERT is enough.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from ingest.ddl.charsets import decode_name
from ingest.ddl.session import Dialect, Mode, Session, Unreadable


class Lexeme(Enum):
    WORD = auto()
    """A keyword or a bare name."""
    NAME = auto()
    """Quoted or next to a dot, so never a keyword."""
    NUMBER = auto()
    STRING = auto()
    HEX = auto()
    BITS = auto()
    SYMBOL = auto()
    END = auto()


class Token(NamedTuple):
    lexeme: Lexeme
    text: str = ""
    data: bytes = b""
    """The value of a STRING, HEX or BITS."""

    @property
    def keyword(self) -> str:
        """A word in upper case, or a symbol; otherwise empty."""
        is_plain = self.lexeme in (Lexeme.WORD, Lexeme.SYMBOL) and self.text.isascii()
        return self.text.upper() if is_plain else ""


# In these character sets the second byte of a character can be that of a backslash or backtick.
_SHIFT_JIS = rb"[\x81-\x9f\xe0-\xfc][\x40-\x7e\x80-\xfc]"
_GBK = rb"[\x81-\xfe][\x40-\x7e\x80-\xfe]"
_BIG5 = rb"[\xa1-\xf9][\x40-\x7e\xa1-\xfe]"
_PAIRS = {"sjis": _SHIFT_JIS, "cp932": _SHIFT_JIS, "gbk": _GBK, "gb18030": _GBK, "big5": _BIG5}
_NEVER = rb"(?!)"

_ESCAPES = {
    b"0": b"\0", b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"Z": b"\x1a",
    b"%": rb"\%", b"_": rb"\_",
}  # fmt: skip
_COMMENT_END = re.compile(rb".*?\*/", re.DOTALL)
_NESTED_COMMENT_END = re.compile(rb"(?>/\*.*?\*/|.)*?\*/", re.DOTALL)
_MYSQL_CONDITION = re.compile(rb"()!(\d{6}(?=\s)|\d{5})?")
_MARIADB_CONDITION = re.compile(rb"(M?)!(\d{5,6})?")
_VERSIONS_THAT_MARIADB_SKIPS = range(50700, 100000)


def tokenize(sql: bytes, session: Session) -> Iterator[Token]:
    pair = _PAIRS.get(session.client_charset, _NEVER)
    pattern = _pattern(pair, session.mode)
    position, in_condition = 0, False
    while position < len(sql):
        if in_condition and sql.startswith(b"*/", position):
            position, in_condition = position + 2, False
            continue
        found = pattern.match(sql, position)
        if not found:
            raise Unreadable
        position = found.end()
        if found.lastgroup == "comment":
            position, is_code = _comment(sql, position, session.server)
            in_condition |= is_code
        elif found.lastgroup == "path":
            yield from _path(found[0], pair, session)
        elif found.lastgroup != "space":
            yield _token(found.lastgroup, found[0], pair, session)


@cache
def _pattern(pair: bytes, mode: Mode) -> re.Pattern[bytes]:
    letter = rb"(?:%b|[\w$\x80-\xff])" % pair
    escapes = Mode.NO_BACKSLASH_ESCAPES not in mode
    name, string = _quoted(b"`", pair, False), _quoted(b"'", pair, escapes)
    if Mode.ANSI_QUOTES in mode:
        name += b"|" + _quoted(b'"', pair, False)
    else:
        string += b"|" + _quoted(b'"', pair, escapes)
    groups = {
        b"space": rb"\s+|(?:#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*",
        b"comment": rb"/\*",
        b"name": name,
        b"string": string,
        b"national": rb"[nN]" + _quoted(b"'", pair, escapes),
        b"hex": rb"[xX]'(?:[0-9a-fA-F]{2})*'|0x[0-9a-fA-F]++(?!%b)" % letter,
        b"bits": rb"[bB]'[01]*'|0b[01]++(?!%b)" % letter,
        # After a quoted name a dot is a separator even before a digit.
        b"number": rb'(?:\d+\.\d*|(?<![`"])\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|\d++(?!%b)'
        % letter,
        b"path": rb"%b*+(?:\.%b++)+" % (letter, letter),
        b"word": letter + b"+",
        # MariaDB's MSSQL mode quotes names in brackets, and they have no other use.
        b"symbol": rb"""[^'"`\[]""",
    }
    return re.compile(b"|".join(b"(?P<%b>%b)" % group for group in groups.items()), re.DOTALL)


def _quoted(quote: bytes, pair: bytes, escapes: bool) -> bytes:
    other = rb"\\.|[^%b\\]" % quote if escapes else rb"[^%b]" % quote
    return rb"%b(?:%b|%b|%b)*+%b" % (quote, pair, quote * 2, other, quote)


def _comment(sql: bytes, start: int, server: Dialect) -> tuple[int, bool]:
    """Where to go on after `/*`, and whether that is inside a comment that the server ran."""
    condition = (_MARIADB_CONDITION if server.mariadb else _MYSQL_CONDITION).match(sql, start)
    if condition:
        major, minor, patch = server.version
        wanted = int(condition[2] or 0)
        foreign = server.mariadb and not condition[1] and wanted in _VERSIONS_THAT_MARIADB_SKIPS
        if wanted <= major * 10000 + minor * 100 + patch and not foreign:
            return condition.end(), True
    end = (_NESTED_COMMENT_END if condition else _COMMENT_END).match(sql, start)
    if not end:
        raise Unreadable
    return end.end(), False


def _path(text: bytes, pair: bytes, session: Session) -> Iterator[Token]:
    for part in re.split(rb"(\.)", text):
        if part == b".":
            yield Token(Lexeme.SYMBOL, ".")
        elif part:
            yield _token("word", part, pair, session)._replace(lexeme=Lexeme.NAME)


def _token(group: str | None, text: bytes, pair: bytes, session: Session) -> Token:
    escapes = Mode.NO_BACKSLASH_ESCAPES not in session.mode
    match group:
        case "word":
            word = decode_name(text, session)
            if not word.isprintable():
                raise Unreadable  # Some character sets count a no-break space as white space.
            return Token(Lexeme.WORD, word)
        case "name":
            return Token(Lexeme.NAME, decode_name(_unquote(text, pair, False), session))
        case "string":
            return Token(Lexeme.STRING, data=_unquote(text, pair, escapes))
        case "national":
            return Token(Lexeme.STRING, "N", _unquote(text[1:], pair, escapes))
        case "hex":
            digits = text[2:].rstrip(b"'").decode()
            return Token(Lexeme.HEX, data=bytes.fromhex("0" * (len(digits) % 2) + digits))
        case "bits":
            bits = text[2:].rstrip(b"'")
            return Token(Lexeme.BITS, data=int(bits or b"0", 2).to_bytes((len(bits) + 7) // 8))
        case "number":
            return Token(Lexeme.NUMBER, text.decode())
    return Token(Lexeme.SYMBOL, text.decode())


def _unquote(text: bytes, pair: bytes, escapes: bool) -> bytes:
    def plain(found: re.Match[bytes]) -> bytes:
        return found[1] or found[2] or _ESCAPES.get(found[3], found[3])

    escape = rb"\\(.)" if escapes else _NEVER
    special = rb"(%b)|(%b)\2|%b" % (pair, text[:1], escape)
    return re.sub(special, plain, text[1:-1], flags=re.DOTALL)
