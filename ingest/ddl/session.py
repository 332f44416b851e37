"""The server and the settings under which a statement ran.

The layout of the status variables is that of `Query_event` in MySQL's statement_events.h and of
`Query_log_event` in MariaDB's log_event.h.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from functools import cached_property


class Unreadable(Exception):
    """What the statement does is not certain. This never leaves the package."""


@dataclass(frozen=True)
class Dialect:
    mariadb: bool
    version: tuple[int, int, int]
    lower_case_names: bool
    collations: dict[int, str]
    """By id."""
    default_collations: dict[str, str]
    """By character set."""
    charset_widths: dict[str, int]
    """The most bytes that a character takes."""
    default_engine: str
    decode: Callable[[bytes, str], str]
    """Text from its bytes and character set. Bad bytes give `?` or an error."""
    system_time_zone: str = ""
    """The variable of that name. If it is UTC, more can be followed in place."""
    lower: Callable[[str], str] = str.lower
    """As the server does it to names."""

    def folded(self, name: str) -> str:
        """The one spelling of a database's or table's name."""
        return self.lower(name) if self.lower_case_names else name


class Mode(IntFlag):
    """The bits of `sql_mode` that matter here."""

    REAL_AS_FLOAT = 1 << 0
    ANSI_QUOTES = 1 << 2
    ORACLE = 1 << 9
    MAXDB = 1 << 12
    PRINTS_LESS = 0x7FF00
    """ANSI, and MariaDB's modes from POSTGRESQL to MYSQL40, leave options out of CREATE TABLE."""
    NO_AUTO_VALUE_ON_ZERO = 1 << 19
    NO_BACKSLASH_ESCAPES = 1 << 20
    STRICT_TRANS_TABLES = 1 << 21
    STRICT_ALL_TABLES = 1 << 22
    NO_ZERO_IN_DATE = 1 << 23
    NO_ZERO_DATE = 1 << 24
    ALLOW_INVALID_DATES = 1 << 25
    PAD_CHAR_TO_FULL_LENGTH = 1 << 31
    EMPTY_STRING_IS_NULL = 1 << 32  # In MySQL this bit means something else.


class _Status(IntEnum):
    FLAGS = 0
    SQL_MODE = 1
    AUTO_INCREMENT = 3
    CHARSETS = 4
    TIME_ZONE = 5
    CATALOG = 6
    LC_TIME_NAMES = 7
    DATABASE_CHARSET = 8
    TABLE_MAP_FOR_UPDATE = 9
    SOURCE_DATA_WRITTEN = 10
    INVOKER = 11
    UPDATED_DATABASES = 12
    MICROSECONDS = 13
    EXPLICIT_DEFAULTS_FOR_TIMESTAMP = 16
    XID = 17
    UTF8MB4_COLLATION = 18
    REQUIRE_PRIMARY_KEY = 19
    TABLE_ENCRYPTION = 20
    MARIADB_MICROSECONDS = 128
    MARIADB_XID = 129
    MARIADB_ALTER_PHASE = 130


_SIZES: dict[int, int] = {
    _Status.FLAGS: 4,
    _Status.SQL_MODE: 8,
    _Status.AUTO_INCREMENT: 4,
    _Status.CHARSETS: 6,
    _Status.LC_TIME_NAMES: 2,
    _Status.DATABASE_CHARSET: 2,
    _Status.TABLE_MAP_FOR_UPDATE: 8,
    _Status.SOURCE_DATA_WRITTEN: 4,
    _Status.MICROSECONDS: 3,
    _Status.EXPLICIT_DEFAULTS_FOR_TIMESTAMP: 1,
    _Status.XID: 8,
    _Status.UTF8MB4_COLLATION: 2,
    _Status.REQUIRE_PRIMARY_KEY: 1,
    _Status.TABLE_ENCRYPTION: 1,
    _Status.MARIADB_MICROSECONDS: 3,
    _Status.MARIADB_XID: 8,
}
_TOO_MANY_DATABASES = 254
_MARIADB_EXPLICIT_DEFAULTS = 1 << 24
_START_ALTER, _COMMIT_ALTER, _ROLLBACK_ALTER = 2, 4, 8


@dataclass(frozen=True)
class Session:
    """A setting that is asked for but was not logged raises `Unreadable`, unless it may be None."""

    server: Dialect
    database: str
    status_vars: bytes
    timestamp: int
    thread_specific: bool = False
    """Bit 0x4 of the event header's flags: a name may be that of a temporary table."""

    @cached_property
    def mode(self) -> Mode:
        mode = self._number(_Status.SQL_MODE)
        if mode is None:
            raise Unreadable
        return Mode(mode if self.server.mariadb else mode & ~Mode.EMPTY_STRING_IS_NULL.value)

    @cached_property
    def client_charset(self) -> str:
        return self._collation_at(0).partition("_")[0]

    @cached_property
    def connection_charset(self) -> str:
        return self._collation_at(2).partition("_")[0]

    @property
    def server_collation(self) -> str:
        return self._collation_at(4)

    @property
    def utf8mb4_collation(self) -> str | None:
        number = self._number(_Status.UTF8MB4_COLLATION)
        return None if number is None else self._collation(number)

    @property
    def used_time_zone(self) -> bool:
        return _Status.TIME_ZONE in self._status

    @property
    def utc_offset(self) -> int | None:
        """In seconds. The rules of a named zone are the server's own, so they are unknown."""
        zone = self._status.get(_Status.TIME_ZONE, b"")[1:]
        if zone == b"SYSTEM":
            return 0 if self.server.system_time_zone == "UTC" else None
        if found := re.fullmatch(rb"([+-])(\d\d):(\d\d)", zone):
            return int(found[1] + b"60") * (60 * int(found[2]) + int(found[3]))
        return 0 if zone.upper() in (b"UTC", b"ETC/UTC") else None

    @property
    def microseconds(self) -> int | None:
        mariadb = self.server.mariadb
        return self._number(_Status.MARIADB_MICROSECONDS if mariadb else _Status.MICROSECONDS)

    @property
    def explicit_defaults_for_timestamp(self) -> bool | None:
        if not self.server.mariadb:
            setting = self._number(_Status.EXPLICIT_DEFAULTS_FOR_TIMESTAMP)
            return None if setting is None else bool(setting)
        flags = self._number(_Status.FLAGS)
        if flags is None or self.server.version < (10, 10):
            return None
        return bool(flags & _MARIADB_EXPLICIT_DEFAULTS)

    @property
    def takes_effect(self) -> bool:
        """Under `binlog_alter_two_phase`, MariaDB logs an ALTER at its start and at its end."""
        phase = self._status.get(_Status.MARIADB_ALTER_PHASE, b"\0")[0]
        return not phase & (_START_ALTER | _ROLLBACK_ALTER)

    @cached_property
    def _status(self) -> dict[int, bytes]:
        found = {}
        rest = self.status_vars
        while rest:
            code, rest = rest[0], rest[1:]
            size = _size(code, rest)
            if size is None or size > len(rest):
                break  # New codes are written last, and a server stops at one that it lacks too.
            found[code], rest = rest[:size], rest[size:]
        return found

    def _number(self, code: _Status) -> int | None:
        return int.from_bytes(self._status[code], "little") if code in self._status else None

    def _collation_at(self, offset: int) -> str:
        ids = self._status.get(_Status.CHARSETS, b"")
        return self._collation(int.from_bytes(ids[offset : offset + 2], "little"))

    def _collation(self, number: int) -> str:
        if number not in self.server.collations:
            raise Unreadable
        return modern(self.server.collations[number])


def modern(name: str) -> str:
    """The name of a character set or collation as current servers print it."""
    return re.sub(r"^utf8(?=_|$)", "utf8mb3", name.lower())


def _size(code: int, data: bytes) -> int | None:
    if not data:
        return None
    match code:
        case _Status.TIME_ZONE | _Status.CATALOG:
            return 1 + data[0]
        case _Status.INVOKER:
            user = 1 + data[0]
            return user + 1 + data[user] if user < len(data) else None
        case _Status.UPDATED_DATABASES:
            count = 0 if data[0] == _TOO_MANY_DATABASES else data[0]
            return 1 + sum(len(name) + 1 for name in data[1:].split(b"\0")[:count])
        case _Status.MARIADB_ALTER_PHASE:
            return 9 if data[0] & (_COMMIT_ALTER | _ROLLBACK_ALTER) else 1
    return _SIZES.get(code)
