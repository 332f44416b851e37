"""Doubles as MySQL prints them in JSON.

Arrow finds the shortest digits that read back as the same double. Their arrangement follows
`my_gcvt` in MySQL's strings/dtoa.cc, and JSON adds `.0` to what would look like an integer.
"""

import numpy as np
import pyarrow as pa

from ingest.kernels.core import (
    Bytes,
    Int32s,
    Int64s,
    Malformed,
    Strings,
    i64,
    kernel,
    move,
    step,
    u8,
)

# A value is 0.DIGITS times ten to the power `point`. Between these it has no exponent.
_LOWEST_POINT, _HIGHEST_POINT = -14, 15
_LONGEST = len("-0.0000000000000012345678901234568")
_MINUS, _PLUS, _POINT, _ZERO, _EXPONENT = b"-+.0e"


def double_text(data: Bytes, starts: Int32s) -> Strings:
    """The little-endian doubles that begin at `starts`."""
    if not len(starts):
        return Strings(np.zeros(1, np.int64), np.empty(0, np.uint8))
    values = _load(data, starts).view(np.float64)
    if not np.isfinite(values).all():
        raise Malformed("a JSON number is not finite")
    doubles = pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])
    _, offsets, characters = doubles.cast(pa.large_string()).buffers()
    arrow = Strings(np.frombuffer(offsets, np.int64), np.frombuffer(characters, np.uint8))
    text = Strings(np.zeros(len(values) + 1, np.int64), np.empty(_LONGEST * len(values), np.uint8))
    _respell(arrow, text)
    return Strings(text.offsets, text.data[: text.offsets[-1]])


@kernel
def _load(data: Bytes, starts: Int32s) -> Int64s:
    bits = np.empty(len(starts), np.int64)
    for i, start in enumerate(starts):
        bits[i] = i64(data, start)
    return bits


@kernel
def _respell(arrow: Strings, text: Strings) -> None:
    digits = np.empty(_LONGEST, np.uint8)
    to = 0
    for row in range(len(text.offsets) - 1):
        at, end = arrow.offsets[row], arrow.offsets[row + 1]
        if u8(arrow.data, at) == _MINUS:
            at, to = at + 1, _put(text.data, to, _MINUS)
        count, point = _parse(arrow.data, at, end, digits)
        if _LOWEST_POINT <= point <= max(_HIGHEST_POINT, count - 1):
            to = _print_plain(text.data, to, digits, count, point)
        else:
            to = _print_scientific(text.data, to, digits, count, point - 1)
        text.offsets[row + 1] = to


@step
def _parse(data: Bytes, at: int, end: int, digits: Bytes) -> tuple[int, int]:
    """Collect the digits without the zeros around them. Returns their count, and the point."""
    count = point = 0
    after_point = False
    while at < end and u8(data, at) != _EXPONENT:
        byte, at = u8(data, at), at + 1
        if byte == _POINT:
            after_point = True
        elif count or byte != _ZERO:
            count = _put(digits, count, byte)
            point += not after_point
        else:
            point -= after_point
    while count and u8(digits, count - 1) == _ZERO:
        count -= 1
    return count, point + _exponent(data, at + 1, end)


@step
def _exponent(data: Bytes, start: int, end: int) -> int:
    sign, value = 1, 0
    for at in range(start, end):
        if u8(data, at) == _MINUS:
            sign = -1
        elif u8(data, at) != _PLUS:
            value = value * 10 + u8(data, at) - _ZERO
    return sign * value


@step
def _print_plain(text: Bytes, to: int, digits: Bytes, count: int, point: int) -> int:
    """At least one digit on each side of the point."""
    for i in range(min(0, point - 1), max(count, point + 1)):
        if i == point:
            to = _put(text, to, _POINT)
        to = _put(text, to, u8(digits, i) if 0 <= i < count else _ZERO)
    return to


@step
def _print_scientific(text: Bytes, to: int, digits: Bytes, count: int, exponent: int) -> int:
    to = _put(text, to, u8(digits, 0))
    if count > 1:
        move(text, _put(text, to, _POINT), digits, 1, count - 1)
        to += count
    to = _put(text, to, _EXPONENT)
    if exponent < 0:
        to = _put(text, to, _MINUS)
    for power in (100, 10, 1):
        if abs(exponent) >= power:
            to = _put(text, to, _ZERO + abs(exponent) // power % 10)
    return to


@step
def _put(text: Bytes, to: int, byte: int) -> int:
    text[np.uint64(to)] = byte
    return to + 1
