"""Splices into JSON text the values that are printed apart from their documents."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.kernels.core import Bytes, Cells, Int32s, Int64s, Strings, kernel, move, step
from ingest.kernels.json_doubles import double_text
from ingest.kernels.json_opaque import opaque_text


class Gaps(NamedTuple):
    """Where each value belongs in the text, in order, and where it lies in the binary data.

    A gap takes one byte of the text, so that it belongs to exactly one row. What is not a double
    is an opaque value.
    """

    places: Int64s
    starts: Int32s
    sizes: Int32s
    is_double: NDArray[np.bool_]


def room_for_gaps(count: int) -> Gaps:
    return Gaps(
        places=np.empty(count, np.int64),
        starts=np.empty(count, np.int32),
        sizes=np.empty(count, np.int32),
        is_double=np.empty(count, np.bool_),
    )


def fill_gaps(text: Strings, room: Gaps, count: int, data: Bytes) -> Strings:
    """Fill the first `count` gaps."""
    gaps = Gaps._make(column[:count] for column in room)
    is_opaque = ~gaps.is_double
    doubles = double_text(data, gaps.starts[gaps.is_double])
    opaques = opaque_text(Cells(data, gaps.starts[is_opaque], gaps.sizes[is_opaque]))
    size = len(text.data) - count + len(doubles.data) + len(opaques.data)
    whole = Strings(np.zeros_like(text.offsets), np.empty(size, np.uint8))
    _splice(text, gaps, doubles, opaques, whole)
    return whole


@kernel
def _splice(text: Strings, gaps: Gaps, doubles: Strings, opaques: Strings, whole: Strings) -> None:
    gap = double = at = to = 0
    for row in range(1, len(text.offsets)):
        end = text.offsets[row]
        while gap < len(gaps.places) and gaps.places[gap] < end:
            to = _append(whole.data, to, text.data, at, gaps.places[gap])
            if gaps.is_double[gap]:
                to = _append_row(whole.data, to, doubles, double)
                double += 1
            else:
                to = _append_row(whole.data, to, opaques, gap - double)
            at = gaps.places[gap] + 1
            gap += 1
        to = _append(whole.data, to, text.data, at, end)
        at = end
        whole.offsets[row] = to


@step
def _append(target: Bytes, to: int, source: Bytes, at: int, end: int) -> int:
    move(target, to, source, at, end - at)
    return to + end - at


@step
def _append_row(target: Bytes, to: int, source: Strings, row: int) -> int:
    return _append(target, to, source.data, source.offsets[row], source.offsets[row + 1])
