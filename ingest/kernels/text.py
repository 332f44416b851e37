"""Cells that need no decoding, copied into Arrow's layout."""

import numpy as np

from ingest.kernels.core import Bytes, Cells, Int64s, Malformed, Strings, kernel, move, step

_SHORT = 32
"""A move of this constant size compiles to a few instructions; any other is a call."""


def gather(cells: Cells, skip: int = 0, pad_to: int = 0) -> Strings:
    """Each cell without its first `skip` bytes, padded with zero bytes to `pad_to`.

    NULL becomes empty and is not padded.
    """
    offsets = _offsets(cells, skip, pad_to)
    size = int(offsets[-1])
    data = np.empty(size + _SHORT, np.uint8)
    _copy(cells, skip, offsets, data)
    return Strings(offsets, data[:size])


@kernel
def _offsets(cells: Cells, skip: int, pad_to: int) -> Int64s:
    offsets = np.empty(len(cells.sizes) + 1, np.int64)
    offsets[0] = end = 0
    for row, size in enumerate(cells.sizes):
        if 0 < size < skip:
            raise Malformed("a value is shorter than its header")
        if size >= 0:
            end += max(size - skip, pad_to)
        offsets[row + 1] = end
    return offsets


@kernel
def _copy(cells: Cells, skip: int, offsets: Int64s, data: Bytes) -> None:
    for row in range(len(cells.sizes)):
        size = max(cells.sizes[row] - skip, 0)
        if size:
            _move_with_overrun(data, offsets[row], cells.data, cells.starts[row] + skip, size)
        for padding in range(offsets[row] + size, offsets[row + 1]):
            data[padding] = 0


@step
def _move_with_overrun(target: Bytes, to: int, source: Bytes, at: int, size: int) -> None:
    """May write up to `_SHORT` bytes too many, which the next value overwrites."""
    if size <= _SHORT and at + _SHORT <= len(source):
        move(target, to, source, at, _SHORT)
    else:
        move(target, to, source, at, size)
