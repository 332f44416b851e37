"""DECIMAL, binary or text, to the buffer of an Arrow decimal128 or decimal256.

The binary layout follows `decimal2bin` in MySQL's strings/decimal.cc. Digits are cut into groups
of nine, outwards from the point. Each group is a big-endian number, and a short group takes only
the bytes it needs. A negative value has every bit inverted, and then the very first bit of any
value is flipped, so that the bytes sort as the numbers do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.kernels.core import Bytes, Cells, Int64s, Malformed, big_endian, kernel, step, u8

Words = NDArray[np.uint64]
Limbs = NDArray[np.uint32]

_MOST_DIGITS = 65
_DIGITS_IN_128_BITS = 38
_DIGITS_IN_64_BITS = 18
_GROUP_DIGITS = 9
_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_GROUP_LIMIT = 10**_GROUP_DIGITS
_LIMB = 0xFFFF_FFFF
_MINUS, _POINT, _ZERO = b"-.0"


class _Layout(NamedTuple):
    """For each group of digits: its bytes, and the power of ten that its value stays below."""

    sizes: Int64s
    limits: Int64s
    size: int


def decimal_words(cells: Cells, precision: int, scale: int) -> Words:
    """The values of a row event, as little-endian two's complement. NULL becomes 0."""
    words = _zero_words(len(cells.sizes), precision, scale)
    _from_binary(cells, precision, _layout(precision, scale), words)
    return words


def decimal_words_from_text(cells: Cells, precision: int, scale: int) -> Words:
    """The same from the values of a result set, such as `-12.50` or `0012.50`."""
    words = _zero_words(len(cells.sizes), precision, scale)
    _from_text(cells, precision, scale, words)
    return words


def _zero_words(rows: int, precision: int, scale: int) -> Words:
    if not (0 < precision <= _MOST_DIGITS and 0 <= scale <= precision):
        raise Malformed(f"MySQL has no DECIMAL({precision},{scale})")
    return np.zeros((rows, 2 if precision <= _DIGITS_IN_128_BITS else 4), np.uint64)


def _layout(precision: int, scale: int) -> _Layout:
    before, first = divmod(precision - scale, _GROUP_DIGITS)
    after, last = divmod(scale, _GROUP_DIGITS)
    groups = [digits for digits in (first, *[_GROUP_DIGITS] * (before + after), last) if digits]
    sizes = [_GROUP_BYTES[digits] for digits in groups]
    return _Layout(np.array(sizes, np.int64), 10 ** np.array(groups, np.int64), sum(sizes))


# The loops are steps: in a kernel, a loop that can raise counts references for every row.
@kernel
def _from_binary(cells: Cells, precision: int, layout: _Layout, words: Words) -> None:
    if precision <= _DIGITS_IN_64_BITS:
        _narrow_from_binary(cells, layout, words.view(np.int64))
    else:
        _wide_from_binary(cells, layout, words.view(np.uint32))


@kernel
def _from_text(cells: Cells, precision: int, scale: int, words: Words) -> None:
    if precision <= _DIGITS_IN_64_BITS:
        _narrow_from_text(cells, precision, scale, words.view(np.int64))
    else:
        _wide_from_text(cells, precision, scale, words.view(np.uint32))


@step
def _narrow_from_binary(cells: Cells, layout: _Layout, words: Int64s) -> None:
    for row in range(len(cells.sizes)):
        if cells.sizes[row] < 0:
            continue
        at = cells.starts[row]
        sign = _binary_sign(cells, row, layout)
        value = 0
        for group in range(len(layout.sizes)):
            value = value * layout.limits[group] + _group(cells.data, at, layout, group, sign)
            at += layout.sizes[group]
        _store_narrow(words, row, value, sign)


@step
def _wide_from_binary(cells: Cells, layout: _Layout, limbs: Limbs) -> None:
    for row in range(len(cells.sizes)):
        if cells.sizes[row] < 0:
            continue
        at = cells.starts[row]
        sign = _binary_sign(cells, row, layout)
        for group in range(len(layout.sizes)):
            digits = _group(cells.data, at, layout, group, sign)
            _multiply_and_add(limbs, row, layout.limits[group], digits)
            at += layout.sizes[group]
        if sign:
            _negate(limbs, row)


@step
def _binary_sign(cells: Cells, row: int, layout: _Layout) -> int:
    """All bits set for a negative value, else 0."""
    if cells.sizes[row] != layout.size:
        raise Malformed("a DECIMAL has the wrong size for its precision")
    return (u8(cells.data, cells.starts[row]) >> 7) - 1


@step
def _group(data: Bytes, at: int, layout: _Layout, group: int, sign: int) -> int:
    size: int = layout.sizes[group]
    # Four bytes are one load, whatever the size of the group.
    if at + 4 <= len(data):
        bits = big_endian(data, at, 4)
    else:
        bits = big_endian(data, at, size) << (32 - 8 * size)
    if group == 0:
        bits ^= 1 << 31
    digits = ((bits ^ sign) & _LIMB) >> (32 - 8 * size)
    if digits >= layout.limits[group]:
        raise Malformed("a DECIMAL has more digits than its precision")
    return digits


@step
def _narrow_from_text(cells: Cells, precision: int, scale: int, words: Int64s) -> None:
    for row in range(len(cells.sizes)):
        if cells.sizes[row] < 0:
            continue
        sign, first, point, end = _text_parts(cells, row, precision, scale)
        value = 0
        for at in range(first, point):
            value = value * 10 + _digit(cells.data, at)
        for at in range(point + 1, end):
            value = value * 10 + _digit(cells.data, at)
        _store_narrow(words, row, value, sign)


@step
def _wide_from_text(cells: Cells, precision: int, scale: int, limbs: Limbs) -> None:
    for row in range(len(cells.sizes)):
        if cells.sizes[row] < 0:
            continue
        sign, first, point, end = _text_parts(cells, row, precision, scale)
        digits, limit = 0, 1
        for at in range(first, end):
            if at != point:
                digits, limit = digits * 10 + _digit(cells.data, at), limit * 10
            if limit == _GROUP_LIMIT or at == end - 1:
                _multiply_and_add(limbs, row, limit, digits)
                digits, limit = 0, 1
        if sign:
            _negate(limbs, row)


@step
def _text_parts(cells: Cells, row: int, precision: int, scale: int) -> tuple[int, int, int, int]:
    """The sign, and where the first digit that counts, the point and the end are.

    MySQL always prints `scale` digits after the point, and at least one before it.
    """
    start: int = cells.starts[row]
    end: int = start + cells.sizes[row]
    sign = -1 if start < end and u8(cells.data, start) == _MINUS else 0
    first = start - sign
    point = end - scale - 1 if scale else end
    if point <= first or (scale and u8(cells.data, point) != _POINT):
        raise Malformed("a DECIMAL's text does not match its scale")
    while point - first > precision - scale:
        if u8(cells.data, first) != _ZERO:
            raise Malformed("a DECIMAL has more digits than its precision")
        first += 1
    return sign, first, point, end


@step
def _digit(data: Bytes, at: int) -> int:
    digit = u8(data, at) - _ZERO
    if not 0 <= digit <= 9:
        raise Malformed("a DECIMAL's text holds something other than digits")
    return digit


@step
def _store_narrow(words: Int64s, row: int, magnitude: int, sign: int) -> None:
    value = (magnitude ^ sign) - sign
    words[row, 0] = value
    words[row, 1] = value >> 63


@step
def _multiply_and_add(limbs: Limbs, row: int, factor: int, carry: int) -> None:
    """In 32-bit limbs, because a limb times 10^9 still fits a machine word."""
    for limb in range(limbs.shape[1]):
        carry += limbs[row, limb] * factor
        limbs[row, limb] = carry & _LIMB
        carry >>= 32


@step
def _negate(limbs: Limbs, row: int) -> None:
    borrow = 0
    for limb in range(limbs.shape[1]):
        borrow -= limbs[row, limb]
        limbs[row, limb] = borrow & _LIMB
        borrow >>= 32
