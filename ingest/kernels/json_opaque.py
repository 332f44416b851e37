"""The SQL values that JSON has no type for, as MySQL prints them inside a document.

An opaque value is a column type, a length and that many bytes (sql-common/json_binary.h). The
text follows `wrapper_to_string` in sql-common/json_dom.cc.
"""

import numpy as np

from ingest.kernels.core import (
    Bytes,
    Cells,
    Malformed,
    Strings,
    big_endian,
    i64,
    kernel,
    move,
    step,
    u8,
)

_TIMESTAMP, _DATE, _TIME, _DATETIME, _DECIMAL = 7, 10, 11, 12, 246

_GROUP_DIGITS = 9
_GROUP_BYTES = np.array([0, 1, 1, 2, 2, 3, 3, 4, 4, 4])
_POWERS = 10 ** np.arange(_GROUP_DIGITS + 1)

_BASE64_PREFIX = np.frombuffer(b"base64:type", np.uint8)
_BASE64 = np.frombuffer(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", np.uint8
)
_BASE64_LINE_BYTES = 57

_MOST_GROWTH, _MOST_OVERHEAD = 3, 32
_QUOTE, _MINUS, _POINT, _ZERO, _COLON, _SPACE, _EQUALS, _BACKSLASH, _N = b'"-.0: =\\n'


def opaque_text(cells: Cells) -> Strings:
    """Each cell is one whole value, whose length the caller has checked against its size."""
    rows = len(cells.sizes)
    room = _MOST_GROWTH * int(cells.sizes.sum()) + _MOST_OVERHEAD * rows
    text = Strings(np.zeros(rows + 1, np.int64), np.empty(room, np.uint8))
    if rows:
        _print_values(cells, text)
    return Strings(text.offsets, text.data[: text.offsets[-1]])


@kernel
def _print_values(cells: Cells, text: Strings) -> None:
    to = 0
    for row in range(len(cells.sizes)):
        start = cells.starts[row]
        kind, at, end = u8(cells.data, start), start + 2, start + cells.sizes[row]
        while u8(cells.data, at - 1) >= 0x80:
            at += 1
        if kind == _DECIMAL:
            to = _print_decimal(text.data, to, cells.data, at, end)
        else:
            to = _put(text.data, to, _QUOTE)
            if kind in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
                to = _print_temporal(text.data, to, kind, cells.data, at, end)
            else:
                to = _print_base64(text.data, to, kind, cells.data, at, end)
            to = _put(text.data, to, _QUOTE)
        text.offsets[row + 1] = to


@step
def _print_decimal(text: Bytes, to: int, data: Bytes, at: int, end: int) -> int:
    """Precision, scale, then the layout of `decimal2bin` that the `decimals` module describes."""
    if end - at < 3:
        raise Malformed("a DECIMAL in JSON is cut short")
    scale, first = u8(data, at + 1), at + 2
    whole = u8(data, at) - scale
    if whole < 0 or first + _digits_size(whole) + _digits_size(scale) != end:
        raise Malformed("a DECIMAL in JSON has the wrong size for its precision")
    if u8(data, first) < 0x80:
        to = _put(text, to, _MINUS)
    start, at = to, first
    while whole:
        digits = (whole - 1) % _GROUP_DIGITS + 1
        group = _group(data, first, at, digits)
        if group or to > start:
            to = _print_number(text, to, group, digits if to > start else 1)
        at, whole = at + _GROUP_BYTES[digits], whole - digits
    if to == start:
        to = _put(text, to, _ZERO)
    if scale:
        to = _put(text, to, _POINT)
    while scale:
        digits = min(scale, _GROUP_DIGITS)
        to = _print_number(text, to, _group(data, first, at, digits), digits)
        at, scale = at + _GROUP_BYTES[digits], scale - digits
    return to


@step
def _digits_size(digits: int) -> int:
    size: int = digits // _GROUP_DIGITS * 4 + _GROUP_BYTES[digits % _GROUP_DIGITS]
    return size


@step
def _group(data: Bytes, first: int, at: int, digits: int) -> int:
    bits = 8 * _GROUP_BYTES[digits]
    group = big_endian(data, at, _GROUP_BYTES[digits])
    if at == first:
        group ^= 1 << (bits - 1)
    if u8(data, first) < 0x80:
        group ^= (1 << bits) - 1
    if group >= _POWERS[digits]:
        raise Malformed("a DECIMAL in JSON has more digits than its precision")
    return group


@step
def _print_temporal(text: Bytes, to: int, kind: int, data: Bytes, at: int, end: int) -> int:
    """Eight bytes, packed as by `TIME_to_longlong_packed` in mysys/my_time.cc.

    From the low end: 24 bits of microseconds, 6 of seconds, 6 of minutes. Then 10 of hours for a
    TIME; otherwise 5 of hours, 5 of days and the months since year 0, thirteen to a year.
    """
    if end - at != 8:
        raise Malformed("a date or time in JSON has the wrong size")
    packed = i64(data, at)
    if kind == _TIME:
        if packed < 0:
            to = _put(text, to, _MINUS)
        return _print_clock(text, to, abs(packed), 10)
    if packed < 0:
        raise Malformed("a date in JSON is negative")
    year, month = divmod(packed >> 46, 13)
    to = _put(text, _print_number(text, to, year, 4), _MINUS)
    to = _put(text, _print_number(text, to, month, 2), _MINUS)
    to = _print_number(text, to, packed >> 41 & 31, 2)
    return to if kind == _DATE else _print_clock(text, _put(text, to, _SPACE), packed, 5)


@step
def _print_clock(text: Bytes, to: int, packed: int, hour_bits: int) -> int:
    to = _put(text, _print_number(text, to, packed >> 36 & (1 << hour_bits) - 1, 2), _COLON)
    to = _put(text, _print_number(text, to, packed >> 30 & 63, 2), _COLON)
    to = _put(text, _print_number(text, to, packed >> 24 & 63, 2), _POINT)
    return _print_number(text, to, packed & 0xFF_FFFF, 6)


@step
def _print_base64(text: Bytes, to: int, kind: int, data: Bytes, start: int, end: int) -> int:
    """MySQL breaks the line after 76 characters, and then escapes the break."""
    move(text, to, _BASE64_PREFIX, 0, len(_BASE64_PREFIX))
    to = _put(text, _print_number(text, to + len(_BASE64_PREFIX), kind, 1), _COLON)
    for at in range(start, end, 3):
        if at > start and (at - start) % _BASE64_LINE_BYTES == 0:
            to = _put(text, _put(text, to, _BACKSLASH), _N)
        size = min(3, end - at)
        bits = big_endian(data, at, size) << (24 - 8 * size)
        for i in range(4):
            to = _put(text, to, u8(_BASE64, bits >> (18 - 6 * i) & 63) if i <= size else _EQUALS)
    return to


@step
def _print_number(text: Bytes, to: int, number: int, width: int) -> int:
    """Below 10^9, with zeros in front if it has fewer than `width` digits."""
    while number >= _POWERS[width]:
        width += 1
    for place in range(to + width - 1, to - 1, -1):
        _put(text, place, _ZERO + number % 10)
        number //= 10
    return to + width


@step
def _put(text: Bytes, to: int, byte: int) -> int:
    text[np.uint64(to)] = byte
    return to + 1
