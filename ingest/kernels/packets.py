"""MySQL's packets: three bytes of length, one of sequence, then the payload.

A payload of 2^24 - 1 bytes or more goes on in the next packets, up to one that is shorter.
"""

import numpy as np

from ingest.kernels.core import Bytes, Cells, Int32s, in_place, move, prefetch_beyond, step, u32

HEADER = 4
_FULL = 0xFFFFFF


def split_packets(data: Bytes, end: int) -> tuple[Cells, int]:
    """The whole payloads in `data[:end]`, long ones joined in place, and the bytes they took."""
    # Only the pages that are written take memory.
    starts, sizes = np.empty((2, end // HEADER), np.int32)
    count, used = _split(data, end, starts, sizes)
    return Cells(data, starts[:count].copy(), sizes[:count].copy()), used


@in_place
def _split(data: Bytes, end: int, starts: Int32s, sizes: Int32s) -> tuple[int, int]:
    index = at = 0
    while _after_payload(data, at, end):
        prefetch_beyond(data, at)
        start = at + HEADER
        size = part = u32(data, at) & _FULL
        at = start + part
        while part == _FULL:
            part = u32(data, at) & _FULL
            move(data, start + size, data, at + HEADER, part)
            size += part
            at += HEADER + part
        starts[index], sizes[index] = start, size
        index += 1
    return index, at


@step
def _after_payload(data: Bytes, at: int, end: int) -> int:
    """Zero if it has not all arrived."""
    while at + HEADER <= end:
        part = u32(data, at) & _FULL
        at += HEADER + part
        if part < _FULL:
            return at if at <= end else 0
    return 0
