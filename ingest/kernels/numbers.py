"""Cells that are one machine number: integers, the bits of floats, BIT, ENUM and SET."""

import numpy as np

from ingest.kernels.core import (
    Cells,
    Int64s,
    Malformed,
    Strings,
    big_endian,
    i64,
    kernel,
    little_endian,
    move,
)


@kernel
def integers(cells: Cells, signed: bool) -> Int64s:
    """Little-endian, of any size up to eight bytes."""
    data, starts, sizes = cells
    values = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        at, size = starts[row], sizes[row]
        if size > 8:
            raise Malformed("a number has more than eight bytes")
        if size > 0:
            word = i64(data, at) if at + 8 <= len(data) else little_endian(data, at, size)
            spare = 64 - 8 * size
            values[row] = word << spare >> spare if signed else word & ~(-2 << (63 - spare))
    return values


@kernel
def bit_fields(cells: Cells) -> Int64s:
    data, starts, sizes = cells
    values = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        values[row] = big_endian(data, starts[row], sizes[row])
    return values


@kernel
def set_texts(values: Int64s, labels: Strings) -> Strings:
    """As `Field_set::val_str` prints them: no comma follows an empty first label."""
    count = len(labels.offsets) - 1
    offsets = np.zeros(len(values) + 1, np.int64)
    for row, value in enumerate(values):
        if count < 64 and value >> count:
            raise Malformed("a SET value has a member that its column lacks")
        size = 0
        for bit in range(count):
            if value >> bit & 1:
                size += (size > 0) + labels.offsets[bit + 1] - labels.offsets[bit]
        offsets[row + 1] = offsets[row] + size
    text = np.full(offsets[-1], ord(","), np.uint8)
    for row, value in enumerate(values):
        to = offsets[row]
        for bit in range(count):
            if value >> bit & 1:
                to += to > offsets[row]
                size = labels.offsets[bit + 1] - labels.offsets[bit]
                move(text, to, labels.data, labels.offsets[bit], size)
                to += size
    return Strings(offsets, text)
