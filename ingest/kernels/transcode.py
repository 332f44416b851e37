"""Text in MySQL's other character sets to UTF-8.

Conversion follows `my_convert` in MySQL's strings/ctype.cc: a code without a character becomes
`?`, and so does each byte that begins no code. Every function also marks the rows whose bytes
cannot be told from their UTF-8.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.kernels.core import (
    Bytes,
    Int64s,
    Malformed,
    Strings,
    big_endian,
    i64,
    kernel,
    move,
    step,
    u8,
    u16,
)

Flags = NDArray[np.bool_]

# A character travels as one integer: its UTF-8 in the low four bytes, then their number, then
# whether it is lossy. Zero means that there is no such code.
_SIZE_SHIFT = 32
_LOSSY = 1 << 40
_UNKNOWN = ord("?") | 1 << _SIZE_SHIFT | _LOSSY

# A code of one or two bytes is its own place in a table. Longer ones follow.
_LONG_CODES = 1 << 16
_EUC_THIRD_PLANE = 0x8F

# GB18030 numbers its four-byte codes in order (strings/ctype-gb18030.cc). Those that begin with
# 0x81 to 0x84 are irregular; from 0x90 on they are U+10000 onwards.
_GB_IRREGULAR = 4 * 10 * 126 * 10
_GB_FIRST_SUPPLEMENTARY = 15 * 10 * 126 * 10

_SUPPLEMENTARY, _BEYOND_UNICODE = 0x10000, 0x110000
_HIGH_SURROGATES, _LOW_SURROGATES, _BEYOND_SURROGATES = 0xD800, 0xDC00, 0xE000
_HIGH_BITS = ~0x7F7F_7F7F_7F7F_7F7F
_MOST_GROWTH = 3
_OVERRUN = 8


class Code(NamedTuple):
    """One character of a character set."""

    original: bytes
    utf8: bytes
    round_trips: bool


class CodeTable(NamedTuple):
    characters: Int64s
    longest_code: int
    keeps_ascii: bool


class Units(NamedTuple):
    """How a Unicode encoding lays out its code units."""

    size: int
    little_endian: bool
    pairs_surrogates: bool


def code_table(codes: Sequence[Code]) -> CodeTable:
    originals = {code.original for code in codes}
    places, characters, longest = [], [], 1
    for original, utf8, round_trips in codes:
        if any(original[:size] in originals for size in range(1, len(original))):
            raise Malformed(f"the code {original.hex()} begins with another code")
        places.append(_place(original))
        character = int.from_bytes(utf8, "little") | len(utf8) << _SIZE_SHIFT
        characters.append(character if round_trips else character | _LOSSY)
        longest = max(longest, len(original))
    table = np.zeros(256 if longest == 1 else 2 * _LONG_CODES, np.int64)
    table[places] = characters
    return CodeTable(table, longest, np.array_equal(table[:128], np.arange(128) | 1 << _SIZE_SHIFT))


def _place(code: bytes) -> int:
    if len(code) == 4:
        first, second, third, fourth = code
        number = (((first - 0x81) * 10 + second - 0x30) * 126 + third - 0x81) * 10 + fourth - 0x30
        return _LONG_CODES + number
    return int.from_bytes(code[-2:]) + (_LONG_CODES if len(code) == 3 else 0)


def from_table(text: Strings, table: CodeTable) -> tuple[Strings, Flags]:
    if table.keeps_ascii and text.data.max(initial=0) < 0x80:
        return text, np.zeros(len(text.offsets) - 1, np.bool_)
    utf8, lossy = _room_for(text)
    _from_table(text, table, utf8, lossy)
    return Strings(utf8.offsets, utf8.data[: utf8.offsets[-1]]), lossy


def from_units(text: Strings, units: Units) -> tuple[Strings, Flags]:
    utf8, lossy = _room_for(text)
    _from_units(text, units, utf8, lossy)
    return Strings(utf8.offsets, utf8.data[: utf8.offsets[-1]]), lossy


def _room_for(text: Strings) -> tuple[Strings, Flags]:
    data = np.empty(_MOST_GROWTH * len(text.data) + _OVERRUN, np.uint8)
    return Strings(np.zeros_like(text.offsets), data), np.empty(len(text.offsets) - 1, np.bool_)


@kernel
def _from_table(text: Strings, table: CodeTable, utf8: Strings, lossy: Flags) -> None:
    to = 0
    for row in range(len(lossy)):
        at, end = text.offsets[row], text.offsets[row + 1]
        seen = 0
        while at < end:
            if table.keeps_ascii and at + 8 <= end and not i64(text.data, at) & _HIGH_BITS:
                move(utf8.data, to, text.data, at, 8)
                at, to = at + 8, to + 8
                continue
            character, size = _look_up(table, text.data, at, end)
            to = _put(utf8.data, to, character)
            seen |= character
            at += size
        utf8.offsets[row + 1] = to
        lossy[row] = seen >= _LOSSY


@step
def _look_up(table: CodeTable, data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The character at `at` and the size of its code. No code is the beginning of another."""
    first = u8(data, at)
    character: int = table.characters[first]
    if character:
        return character, 1
    longest = min(table.longest_code, end - at)
    if longest >= 2:
        character = table.characters[big_endian(data, at, 2)]
        if character:
            return character, 2
    if longest >= 3 and table.longest_code == 3 and first == _EUC_THIRD_PLANE:
        character = table.characters[_LONG_CODES + big_endian(data, at + 1, 2)]
    elif longest == 4:
        character = _gb18030_character(table, data, at)
    return (character, longest) if character else (_UNKNOWN, 1)


@step
def _gb18030_character(table: CodeTable, data: Bytes, at: int) -> int:
    number = 0
    for half in range(at, at + 4, 2):
        letter, digit = u8(data, half) - 0x81, u8(data, half + 1) - 0x30
        if not (0 <= letter < 126 and 0 <= digit < 10):
            return 0
        number = (number * 126 + letter) * 10 + digit
    if number < _GB_IRREGULAR:
        character: int = table.characters[_LONG_CODES + number]
        return character
    if number < _GB_FIRST_SUPPLEMENTARY:
        return _UNKNOWN
    return _encode(number - _GB_FIRST_SUPPLEMENTARY + _SUPPLEMENTARY)


@kernel
def _from_units(text: Strings, units: Units, utf8: Strings, lossy: Flags) -> None:
    to = 0
    for row in range(len(lossy)):
        at, end = text.offsets[row], text.offsets[row + 1]
        if (end - at) & (units.size - 1):
            raise Malformed("text ends inside a character")
        seen = 0
        while at < end:
            point, size = _code_point(units, text.data, at, end)
            character = _encode(point)
            to = _put(utf8.data, to, character)
            seen |= character
            at += size
        utf8.offsets[row + 1] = to
        lossy[row] = seen >= _LOSSY


@step
def _code_point(units: Units, data: Bytes, at: int, end: int) -> tuple[int, int]:
    if units.size == 4:
        return big_endian(data, at, 4), 4
    high = _unit(units, data, at)
    if units.pairs_surrogates and _HIGH_SURROGATES <= high < _LOW_SURROGATES and at + 4 <= end:
        low = _unit(units, data, at + 2)
        if _LOW_SURROGATES <= low < _BEYOND_SURROGATES:
            return _SUPPLEMENTARY + ((high - _HIGH_SURROGATES) << 10) + low - _LOW_SURROGATES, 4
    return high, 2


@step
def _unit(units: Units, data: Bytes, at: int) -> int:
    return u16(data, at) if units.little_endian else big_endian(data, at, 2)


@step
def _encode(point: int) -> int:
    """ucs2 may hold surrogates. UTF-8 may not, and CONVERT refuses the whole value."""
    if point < 0x80:
        return point | 1 << _SIZE_SHIFT
    tail = 0x80 | point & 0x3F
    if point < 0x800:
        return 0xC0 | point >> 6 | tail << 8 | 2 << _SIZE_SHIFT
    if _HIGH_SURROGATES <= point < _BEYOND_SURROGATES or point >= _BEYOND_UNICODE:
        return _UNKNOWN
    tail = 0x80 | point >> 6 & 0x3F | tail << 8
    if point < _SUPPLEMENTARY:
        return 0xE0 | point >> 12 | tail << 8 | 3 << _SIZE_SHIFT
    tail = 0x80 | point >> 12 & 0x3F | tail << 8
    return 0xF0 | point >> 18 | tail << 8 | 4 << _SIZE_SHIFT


@step
def _put(data: Bytes, to: int, character: int) -> int:
    """Always writes four bytes, which spares a branch; the next character overwrites the rest."""
    for i in range(4):
        data[np.uint64(to + i)] = character >> (8 * i) & 0xFF
    return to + (character >> _SIZE_SHIFT & 0xFF)
