"""MySQL's binary JSON to the text that MySQL prints for it.

The layout follows sql-common/json_binary.h and the text `wrapper_to_string` in json_dom.cc.

    document   type, value
    container  count, size, key entries (objects only), value entries, then keys and values
    key entry  offset, two-byte length
    value entry  type, then an offset, or the value itself if it fits there

Counts, sizes and offsets take two bytes in a small container and four in a large one. Offsets
count from the container's start, and a partial update may leave unused bytes between values.

Long doubles and opaque values are left as gaps, which `json_gaps` fills.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ingest.kernels.core import (
    Bytes,
    Cells,
    Int64s,
    Malformed,
    Strings,
    i64,
    kernel,
    move,
    step,
    u8,
    u16,
    u32,
)
from ingest.kernels.json_gaps import Gaps, fill_gaps, room_for_gaps

_SMALL_OBJECT, _LARGE_OBJECT, _SMALL_ARRAY, _LARGE_ARRAY, _LITERAL = range(5)
_INT16, _UINT16, _INT32, _UINT32, _INT64, _UINT64, _DOUBLE, _STRING = range(5, 13)
_OPAQUE = 15
_FIXED_SIZES = np.array([0, 0, 0, 0, 1, 2, 2, 4, 4, 8, 8, 8])
_VAR_STRING = 253
"""The one column type whose opaque values print as plain strings."""

_DEEPEST = 256
"""MySQL stops at 100."""
_MOST_GROWTH = 6
"""A control character prints as six bytes; nothing else grows as much."""
_SMALLEST_GAP = 3
_OVERRUN = 16

# The columns of the stack of open containers.
_KIND, _START, _END, _COUNT, _NEXT = range(5)

_QUOTE, _BACKSLASH, _MINUS, _POINT, _ZERO, _SPACE, _COMMA, _COLON = b'"\\-.0 ,:'
_BRACKETS = np.frombuffer(b"{}[]", np.uint8)
_LITERALS = np.frombuffer(b"null    true    false   ", np.uint8)
_NULL, _TRUE, _FALSE = range(3)
_POWERS = 10 ** np.arange(20, dtype=np.uint64)
_EVERY_BYTE = np.uint64(0x0101_0101_0101_0101)


def _escape_table() -> Bytes:
    """Eight bytes for each byte: how it prints in a string, and last the size of that."""
    escapes = {byte: b"\\u%04x" % byte for byte in range(_SPACE)}
    for byte, name in zip(b'\b\t\n\f\r"\\', b'btnfr"\\', strict=True):
        escapes[byte] = b"\\%c" % name
    texts = (escapes.get(byte, bytes([byte])) for byte in range(256))
    return np.frombuffer(b"".join(text.ljust(7) + bytes([len(text)]) for text in texts), np.uint8)


_ESCAPES = _escape_table()


class _Work(NamedTuple):
    text: Bytes
    gaps: Gaps
    stack: Int64s


def json_text(cells: Cells) -> Strings:
    """NULL becomes empty. A cell of no bytes is `null`, as MySQL reads it."""
    rows, size = len(cells.sizes), int(cells.sizes.clip(0).sum())
    # Room for the worst case costs nothing: pages that are never written are never mapped.
    work = _Work(
        text=np.empty(_MOST_GROWTH * (size + rows) + _OVERRUN, np.uint8),
        gaps=room_for_gaps(size // _SMALLEST_GAP),
        stack=np.empty((_DEEPEST, 5), np.int64),
    )
    offsets = np.zeros(rows + 1, np.int64)
    gaps = _print_documents(cells, work, offsets)
    text = Strings(offsets, work.text[: offsets[-1]])
    return fill_gaps(text, work.gaps, gaps, cells.data) if gaps else text


@kernel
def _print_documents(cells: Cells, work: _Work, offsets: Int64s) -> int:
    """Returns the number of gaps. The loop is a step, where it counts no references."""
    return _print_rows(cells, work, offsets)


@step
def _print_rows(cells: Cells, work: _Work, offsets: Int64s) -> int:
    # With a literal 0, Numba would compile every step below twice.
    to = gaps = int(offsets[0])
    for row in range(len(cells.sizes)):
        start, size = cells.starts[row], cells.sizes[row]
        if size > 0:
            to, gaps = _print_document(cells.data, start, start + size, work, to, gaps)
        elif size == 0:
            to = _print_literal(work.text, to, _NULL)
        offsets[row + 1] = to
    return gaps


@step
def _print_document(
    data: Bytes, start: int, end: int, work: _Work, to: int, gaps: int
) -> tuple[int, int]:
    """MySQL never points at the same bytes twice, so all that is read is counted off `unread`.

    That bounds the time taken and the text written, wherever the offsets point.
    """
    kind, at = u8(data, start), start + 1
    unread = end - at
    depth = 0
    while True:
        if kind <= _LARGE_ARRAY:
            unread = _spend(unread, _open_container(data, kind, at, end, work.stack, depth))
            to = _put(work.text, to, _BRACKETS[kind & _SMALL_ARRAY])
            depth += 1
        else:
            first, last = _scalar_extent(data, kind, at, end)
            unread = _spend(unread, last - at)
            to, gaps = _print_scalar(data, kind, at, first, last, work, to, gaps)
        to, depth = _close_finished(work, to, depth)
        if depth == 0:
            return to, gaps
        to, unread = _print_up_to_value(data, work, depth - 1, to, unread)
        kind, at, end, inlined = _next_value(data, work.stack, depth - 1)
        unread += inlined


@step
def _spend(unread: int, size: int) -> int:
    if size > unread:
        raise Malformed("the values of a JSON document overlap")
    return unread - size


@step
def _require(fits: bool) -> None:
    if not fits:
        raise Malformed("a JSON value lies outside its container")


@step
def _word_size(kind: int) -> int:
    return 4 if kind & _LARGE_OBJECT else 2


@step
def _word(data: Bytes, kind: int, at: int) -> int:
    return u32(data, at) if kind & _LARGE_OBJECT else u16(data, at)


@step
def _value_entry(kind: int, count: int, index: int) -> int:
    """Its offset in the container. That of the entry after the last is the header's size."""
    word = _word_size(kind)
    key_entries = 0 if kind & _SMALL_ARRAY else count * (word + 2)
    return 2 * word + key_entries + index * (1 + word)


@step
def _open_container(data: Bytes, kind: int, at: int, end: int, stack: Int64s, depth: int) -> int:
    """Returns the size of its header."""
    if depth == _DEEPEST:
        raise Malformed("a JSON document is nested deeper than MySQL allows")
    _require(at + 2 * _word_size(kind) <= end)
    count, size = _word(data, kind, at), _word(data, kind, at + _word_size(kind))
    header = _value_entry(kind, count, count)
    _require(header <= size <= end - at)
    stack[depth, _KIND], stack[depth, _START], stack[depth, _END] = kind, at, at + size
    stack[depth, _COUNT], stack[depth, _NEXT] = count, 0
    return header


@step
def _close_finished(work: _Work, to: int, depth: int) -> tuple[int, int]:
    while depth > 0 and work.stack[depth - 1, _NEXT] == work.stack[depth - 1, _COUNT]:
        depth -= 1
        to = _put(work.text, to, _BRACKETS[(work.stack[depth, _KIND] & _SMALL_ARRAY) + 1])
    return to, depth


@step
def _print_up_to_value(data: Bytes, work: _Work, top: int, to: int, unread: int) -> tuple[int, int]:
    """The comma before the next member of the open container, and its key."""
    stack, text = work.stack, work.text
    kind, start = stack[top, _KIND], stack[top, _START]
    count, index = stack[top, _COUNT], stack[top, _NEXT]
    if index:
        to = _put(text, _put(text, to, _COMMA), _SPACE)
    if kind & _SMALL_ARRAY:
        return to, unread
    word = _word_size(kind)
    entry = start + 2 * word + index * (word + 2)
    key, size = start + _word(data, kind, entry), u16(data, entry + word)
    _require(start + _value_entry(kind, count, count) <= key <= stack[top, _END] - size)
    unread = _spend(unread, size)
    to = _print_string(text, to, data, key, key + size)
    return _put(text, _put(text, to, _COLON), _SPACE), unread


@step
def _next_value(data: Bytes, stack: Int64s, top: int) -> tuple[int, int, int, int]:
    """Its type, its start, where it must end, and how many of its bytes lie in the header."""
    container, start, count = stack[top, _KIND], stack[top, _START], stack[top, _COUNT]
    entry = start + _value_entry(container, count, stack[top, _NEXT])
    stack[top, _NEXT] += 1
    kind = u8(data, entry)
    if _LITERAL <= kind <= _DOUBLE and _FIXED_SIZES[kind] <= _word_size(container):
        return kind, entry + 1, stack[top, _END], _FIXED_SIZES[kind]
    offset = _word(data, container, entry + 1)
    _require(offset >= _value_entry(container, count, count))
    return kind, start + offset, stack[top, _END], 0


@step
def _scalar_extent(data: Bytes, kind: int, at: int, end: int) -> tuple[int, int]:
    """Where its content starts and ends. A length has seven bits a byte, low bits first."""
    if kind <= _DOUBLE:
        _require(at + _FIXED_SIZES[kind] <= end)
        return at, at + _FIXED_SIZES[kind]
    if kind == _OPAQUE:
        at += 1
    elif kind != _STRING:
        raise Malformed("a JSON value has an unknown type")
    size = 0
    for i in range(5):
        _require(at + i < end)
        size |= (u8(data, at + i) & 0x7F) << (7 * i)
        if u8(data, at + i) < 0x80:
            _require(at + i + 1 + size <= end)
            return at + i + 1, at + i + 1 + size
    raise Malformed("the length of a JSON value does not end")


@step
def _print_scalar(
    data: Bytes, kind: int, at: int, first: int, last: int, work: _Work, to: int, gaps: int
) -> tuple[int, int]:
    if kind == _STRING or (kind == _OPAQUE and u8(data, at) == _VAR_STRING):
        return _print_string(work.text, to, data, first, last), gaps
    if kind == _LITERAL:
        return _print_literal(work.text, to, u8(data, at)), gaps
    if kind < _DOUBLE:
        return _print_integer(work.text, to, data, kind, at), gaps
    if kind == _DOUBLE:
        end = _print_short_double(work.text, to, i64(data, at))
        if end:
            return end, gaps
    work.gaps.places[gaps], work.gaps.is_double[gaps] = to, kind == _DOUBLE
    work.gaps.starts[gaps], work.gaps.sizes[gaps] = at, last - at
    return to + 1, gaps + 1


@step
def _put(text: Bytes, to: int, byte: int) -> int:
    text[np.uint64(to)] = byte
    return to + 1


@step
def _print_literal(text: Bytes, to: int, literal: int) -> int:
    if literal > _FALSE:
        raise Malformed("a JSON literal is not null, true or false")
    move(text, to, _LITERALS, 8 * literal, 8)
    return to + (5 if literal == _FALSE else 4)


@step
def _print_string(text: Bytes, to: int, data: Bytes, at: int, end: int) -> int:
    to = _put(text, to, _QUOTE)
    while at < end:
        if at + 8 <= len(data):
            move(text, to, data, at, 8)
            plain = min(_plain_bytes(i64(data, at)), end - at)
            at, to = at + plain, to + plain
            if plain == 8 or at == end:
                continue
        escape = 8 * u8(data, at)
        move(text, to, _ESCAPES, escape, 8)
        at, to = at + 1, to + u8(_ESCAPES, escape + 7)
    return _put(text, to, _QUOTE)


@step
def _plain_bytes(eight: int) -> int:
    """How many of eight bytes come before the first that needs an escape.

    Subtracting n from every byte sets the top bit of the first that was below n.
    """
    word = np.uint64(eight)
    controls = word - _EVERY_BYTE * np.uint64(_SPACE)
    quotes = (word ^ _EVERY_BYTE * np.uint64(_QUOTE)) - _EVERY_BYTE
    backslashes = (word ^ _EVERY_BYTE * np.uint64(_BACKSLASH)) - _EVERY_BYTE
    found = (controls | quotes | backslashes) & ~word & _EVERY_BYTE * np.uint64(0x80)
    return int(np.int64(trailing_zeros(found))) >> 3


@step
def _print_integer(text: Bytes, to: int, data: Bytes, kind: int, at: int) -> int:
    if kind <= _UINT16:
        value = u16(data, at) if kind == _UINT16 else (u16(data, at) ^ 0x8000) - 0x8000
    elif kind <= _UINT32:
        value = u32(data, at) if kind == _UINT32 else (u32(data, at) ^ 1 << 31) - (1 << 31)
    else:
        value = i64(data, at)
    magnitude = np.uint64(value)
    if value < 0 and kind != _UINT64:
        to, magnitude = _put(text, to, _MINUS), ~magnitude + np.uint64(1)
    return _print_digits(text, to, magnitude, 1)


@step
def _print_digits(text: Bytes, to: int, number: np.uint64, width: int) -> int:
    """With zeros in front if it has fewer than `width` digits."""
    while width < len(_POWERS) and number >= _POWERS[width]:
        width += 1
    for place in range(to + width - 1, to - 1, -1):
        text[np.uint64(place)] = np.uint64(_ZERO) + number % np.uint64(10)
        number //= np.uint64(10)
    return to + width


@step
def _print_short_double(text: Bytes, to: int, bits: int) -> int:
    """Prices and coordinates, without the splice. Returns 0 for any other double.

    No two numbers of up to 15 digits round to the same double, and dividing exact doubles rounds
    correctly. So digits that divide back to the value are its shortest spelling.
    """
    value = abs(np.int64(bits).view(np.float64))
    for decimals in range(1, 10):
        power = np.float64(_POWERS[decimals])
        digits = np.rint(value * power)
        if digits < 1e15 and digits / power == value:
            if bits < 0:
                to = _put(text, to, _MINUS)
            whole = np.uint64(value)
            to = _put(text, _print_digits(text, to, whole, 1), _POINT)
            return _print_digits(text, to, np.uint64(digits) - whole * _POWERS[decimals], decimals)
    return 0
