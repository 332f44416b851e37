"""What can be told of binlog events without knowing any table.

Codes and layouts follow MySQL's libs/mysql/binlog/event (binlog_event.h, control_events.h,
statement_events.h) and MariaDB's sql/log_event.h.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ingest.kernels.core import (
    AHEAD,
    Bytes,
    Cells,
    Int32s,
    Malformed,
    i64,
    in_place,
    kernel,
    little_endian,
    prefetch,
    prefetch_beyond,
    step,
    u8,
    u16,
    u32,
)

Flags = NDArray[np.bool_]

TYPE_AT, SERVER_AT, SIZE_AT, OFFSET_AT, FLAGS_AT, HEADER = 4, 5, 9, 13, 17, 19
QUERY_DATABASE_SIZE_AT, QUERY_ERROR_AT, QUERY_STATUS_SIZE_AT, QUERY_STATUS_AT = 27, 28, 30, 32
TABLE_ID_SIZE = 6

QUERY, ROTATE, FORMAT_DESCRIPTION, XID, TABLE_MAP, HEARTBEAT = 2, 4, 15, 16, 19, 27
GTID, ANONYMOUS_GTID, XA_PREPARE, PAYLOAD, TAGGED_GTID, MARIADB_GTID = 33, 34, 38, 40, 42, 162
EXECUTE_LOAD_QUERY = 18

_IGNORABLE_FLAG = 0x80
_MARIADB_FLAGS_AT, _MARIADB_STANDALONE, _MARIADB_PREPARED_XA = HEADER + 12, 1, 64


class Role(IntEnum):
    NONE = 0
    GTID = 1
    TABLE_MAP = 2
    ROWS = 3
    UNDONE_ROWS = 4
    """Rolled back, which only a transactional table heeds."""
    STATEMENT = 5
    BEGIN = 6
    COMMIT = 7
    ROLLBACK = 8
    SAVEPOINT = 9
    ROLLBACK_TO = 10
    XA_START = 11
    XA_PREPARE = 12
    XA_OUTCOME = 13
    UNKNOWN = 14
    """May have changed any table."""
    UNDOES_UNKNOWN = 15
    """Rolls back to a point that is no longer at hand."""
    XA_UNKNOWN = 16
    """Commits an XA transaction whose rows cannot be had."""


def _roles_by_type() -> Bytes:
    roles = np.full(256, Role.UNKNOWN, np.uint8)
    # Markers, heartbeats, and context for the statement that follows.
    roles[[3, ROTATE, 5, 9, 11, 13, 14, FORMAT_DESCRIPTION, 17, HEARTBEAT, 28, 29]] = Role.NONE
    roles[[35, 36, 37, 41, 160, 161, 163, 164]] = Role.NONE
    roles[[GTID, ANONYMOUS_GTID, TAGGED_GTID, MARIADB_GTID]] = Role.GTID
    roles[[23, 24, 25, 30, 31, 32, 39]] = Role.ROWS
    roles[[TABLE_MAP, XID, XA_PREPARE]] = Role.TABLE_MAP, Role.COMMIT, Role.XA_PREPARE
    roles[QUERY] = Role.STATEMENT
    return roles


def _text(text: bytes) -> Bytes:
    return np.frombuffer(text, np.uint8)


_ROLES = _roles_by_type()
_BEGIN, _COMMIT, _ROLLBACK = _text(b"BEGIN"), _text(b"COMMIT"), _text(b"ROLLBACK")
_SAVEPOINT, _ROLLBACK_TO = _text(b"SAVEPOINT "), _text(b"ROLLBACK TO ")
_XA, _XA_START, _XA_END = _text(b"XA "), _text(b"XA START "), _text(b"XA END ")


@kernel
def split_events(data: Bytes) -> tuple[Cells, int]:
    """The whole events that lie back to back in `data`, and the bytes they take."""
    starts, sizes = np.empty((2, len(data) // HEADER), np.int32)
    count = at = 0
    while at + HEADER <= len(data) and at + u32(data, at + SIZE_AT) <= len(data):
        size = u32(data, at + SIZE_AT)
        if size < HEADER:
            raise Malformed("a compressed event is shorter than its header")
        starts[count], sizes[count] = at, size
        count += 1
        at += size
    return Cells(data, starts[:count].copy(), sizes[:count].copy()), at


BETWEEN, ANNOUNCED, BEGUN = 0, 1, 2
"""Where the stream stands: outside a transaction, after its GTID, or after its BEGIN."""


@in_place
def classify(events: Cells, state: int, roles: Bytes, ends: Flags) -> int:
    """Fills in each event's role and whether no transaction is open after it. Returns the state."""
    data, starts, sizes = events
    for i in range(len(starts)):
        at, size = starts[i], sizes[i]
        prefetch_beyond(data, at)
        kind = u8(data, at + TYPE_AT)
        role = _role(data, at, size)
        if role == Role.GTID.value:
            if state != BETWEEN:
                raise Malformed("a transaction begins within another")
            state = ANNOUNCED
            if kind == MARIADB_GTID and not u8(data, at + _MARIADB_FLAGS_AT) & _MARIADB_STANDALONE:
                state = BEGUN
                if u8(data, at + _MARIADB_FLAGS_AT) & _MARIADB_PREPARED_XA:
                    role = Role.XA_START.value
        elif role == Role.BEGIN.value or role == Role.XA_START.value:
            state = BEGUN
        elif role in (Role.COMMIT.value, Role.ROLLBACK.value, Role.XA_PREPARE.value) or (
            state == ANNOUNCED and role != Role.NONE.value
        ):
            state = BETWEEN
        roles[i], ends[i] = role, state == BETWEEN
    return state


@step
def _role(data: Bytes, at: int, size: int) -> int:
    kind = u8(data, at + TYPE_AT)
    role = int(_ROLES[kind])
    if kind == QUERY:
        return _query_role(data, at, at + size)
    if role == Role.UNKNOWN.value and u16(data, at + FLAGS_AT) & _IGNORABLE_FLAG:
        return Role.NONE.value
    if (role == Role.GTID.value and size < HEADER + (25 if kind == GTID else 13)) or (
        (role == Role.ROWS.value or role == Role.TABLE_MAP.value) and size < HEADER + 10
    ):
        raise Malformed("an event is shorter than its fixed part")
    return role


@step
def _query_role(data: Bytes, event: int, end: int) -> int:
    """MySQL spells the statements that control a transaction itself, always in this way."""
    at = query_text_at(data, event, end)
    if end - at == len(_BEGIN) and _starts_with(data, at, end, _BEGIN):
        return Role.BEGIN.value
    if end - at == len(_COMMIT) and _starts_with(data, at, end, _COMMIT):
        return Role.COMMIT.value
    if end - at == len(_ROLLBACK) and _starts_with(data, at, end, _ROLLBACK):
        return Role.ROLLBACK.value
    if _starts_with(data, at, end, _SAVEPOINT):
        return Role.SAVEPOINT.value
    if _starts_with(data, at, end, _ROLLBACK_TO):
        return Role.ROLLBACK_TO.value
    if _starts_with(data, at, end, _XA_START):
        return Role.XA_START.value
    if _starts_with(data, at, end, _XA_END):
        return Role.NONE.value
    if _starts_with(data, at, end, _XA):
        return Role.XA_OUTCOME.value
    return Role.STATEMENT.value


@step
def query_text_at(data: Bytes, event: int, end: int) -> int:
    at = event + QUERY_STATUS_AT
    if at <= end:
        at += u16(data, event + QUERY_STATUS_SIZE_AT) + u8(data, event + QUERY_DATABASE_SIZE_AT) + 1
    if at > end:
        raise Malformed("a query event ends before its text")
    return at


@step
def _starts_with(data: Bytes, at: int, end: int, prefix: Bytes) -> bool:
    matched = 0
    while matched < min(len(prefix), end - at) and u8(data, at + matched) == prefix[matched]:
        matched += 1
    return matched == len(prefix)


def match_table_maps(events: Cells, roles: Bytes) -> Int32s:
    """For each rows event, the index of the earliest table map that equals the one it refers to.

    All other events get -1.
    """
    slots = 2 << int(np.count_nonzero(roles == Role.TABLE_MAP.value)).bit_length()
    matches = np.full(len(roles), -1, np.int32)
    _match(events, roles, np.full(slots, -1, np.int32), matches)
    return matches


@in_place
def _match(events: Cells, roles: Bytes, latest: Int32s, matches: Int32s) -> None:
    """`latest` is a hash table of the table maps in force, by table id."""
    data, starts, _ = events
    slots = len(latest)
    for i in range(len(starts)):
        ahead = min(i + 4 * AHEAD, len(starts) - 1)
        if Role.TABLE_MAP.value <= roles[ahead] <= Role.ROWS.value:
            prefetch(events, ahead)
        is_map = roles[i] == Role.TABLE_MAP.value
        if is_map or roles[i] == Role.ROWS.value or roles[i] == Role.UNDONE_ROWS.value:
            table_id = _table_id(data, starts[i])
            slot = table_id & (slots - 1)
            while latest[slot] >= 0 and _table_id(data, starts[latest[slot]]) != table_id:
                slot = (slot + 1) & (slots - 1)
            if not is_map:
                if latest[slot] < 0:
                    raise Malformed("a rows event has no table map")
                matches[i] = latest[slot]
            elif latest[slot] < 0 or not _same_body(events, latest[slot], i):
                latest[slot] = i


@step
def _table_id(data: Bytes, event: int) -> int:
    return little_endian(data, event + HEADER, TABLE_ID_SIZE)


@step
def _same_body(events: Cells, one: int, other: int) -> bool:
    data, starts, sizes = events
    if sizes[one] != sizes[other]:
        return False
    # The last word may overlap the one before it.
    first, second, last = starts[one], starts[other], sizes[one] - 8
    different = i64(data, first + last) ^ i64(data, second + last)
    for at in range(HEADER, last, 8):
        different |= i64(data, first + at) ^ i64(data, second + at)
    return different == 0
