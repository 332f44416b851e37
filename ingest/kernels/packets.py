"""MySQL's packets: three bytes of length, one of sequence, then the payload.

A payload of 2^24 - 1 bytes or more goes on in the next packets, up to one that is shorter.
"""

import numpy as np

from ingest.kernels.core import Bytes, Cells, kernel, move, step, u32

HEADER = 4
_FULL = 0xFFFFFF


@kernel
def split_packets(data: Bytes, end: int) -> tuple[Cells, int]:
    """The whole payloads in `data[:end]`, long ones joined in place, and the bytes they took."""
    count, at = 0, _after_payload(data, 0, end)
    while at:
        at = _after_payload(data, at, end)
        count += 1
    starts, sizes = np.empty(count, np.int32), np.empty(count, np.int32)
    at = 0
    for index in range(count):
        start = at + HEADER
        size = part = u32(data, at) & _FULL
        at = start + part
        while part == _FULL:
            part = u32(data, at) & _FULL
            move(data, start + size, data, at + HEADER, part)
            size += part
            at += HEADER + part
        starts[index], sizes[index] = start, size
    return Cells(data, starts, sizes), at


@step
def _after_payload(data: Bytes, at: int, end: int) -> int:
    """Zero if it has not all arrived."""
    while at + HEADER <= end:
        part = u32(data, at) & _FULL
        at += HEADER + part
        if part < _FULL:
            return at if at <= end else 0
    return 0
