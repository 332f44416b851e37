"""Takes binlog events out of their packets, and checks their lengths and checksums.

An event followed by its CRC-32 always has the same CRC-32. Five fixed bytes in place of the next
packet's header bring that back to the CRC-32 of nothing. So a run of whole events has that one
checksum too, a damaged event anywhere changes it, and a library can check it all in one call.
"""

import numpy as np
from zlib_ng import zlib_ng

from ingest.kernels.core import (
    AHEAD,
    Bytes,
    Cells,
    Int32s,
    Int64s,
    Malformed,
    i64,
    in_place,
    move,
    prefetch,
    step,
    u8,
    u32,
)
from ingest.kernels.events import (
    FORMAT_DESCRIPTION,
    HEADER,
    HEARTBEAT,
    OFFSET_AT,
    ROTATE,
    SIZE_AT,
    TYPE_AT,
)

_CRC_SIZE = 4
_CRC_OF_WHOLE_EVENT = 0x2144DF1C
_SEAM = np.frombuffer(bytes.fromhex("0080fdfbab"), np.uint8)


def unwrap(packets: Cells, checksums: bool, offset: int, offsets: Int64s, types: Bytes) -> bool:
    """Check each packet's event and narrow the cells to it, without its CRC.

    Fills in the binlog offset after each event, and its type. Returns whether events still have
    checksums.
    """
    runs = np.empty((len(offsets), 2), np.int32)
    checksums, count = _narrow(packets, checksums, offset, offsets, types, runs)
    for start, end in runs[:count].tolist():
        if zlib_ng.crc32(packets.data[start:end].data) != _CRC_OF_WHOLE_EVENT:
            raise Malformed("an event's checksum is wrong")
    return checksums


@in_place
def _narrow(
    packets: Cells, checksums: bool, offset: int, offsets: Int64s, types: Bytes, runs: Int32s
) -> tuple[bool, int]:
    """Fills in where each run starts and ends, and returns their number too."""
    data, starts, sizes = packets
    count = 0
    for i in range(len(starts)):
        prefetch(packets, min(i + 2 * AHEAD, len(starts) - 1))
        at, size = starts[i] + 1, sizes[i] - 1
        if size < HEADER or u8(data, at - 1) or u32(data, at + SIZE_AT) != size:
            raise Malformed("an event's length is not that of its packet")
        kind = u8(data, at + TYPE_AT)
        if kind == FORMAT_DESCRIPTION:
            checksums = u8(data, at + size - _CRC_SIZE - 1) != 0
        if checksums:
            if count and runs[count - 1, 1] == at - len(_SEAM):
                move(data, at - len(_SEAM), _SEAM, 0, len(_SEAM))
            else:
                runs[count, 0] = at
                count += 1
            runs[count - 1, 1] = at + size
            size -= _CRC_SIZE
            if size < HEADER:
                raise Malformed("an event's checksum is wrong")
        starts[i], sizes[i] = at, size
        offset = _offset_after(data, at, size, offset)
        offsets[i], types[i] = offset, kind
    return checksums, count


@step
def _offset_after(data: Bytes, at: int, size: int, offset: int) -> int:
    kind, stated = u8(data, at + TYPE_AT), u32(data, at + OFFSET_AT)
    if kind == ROTATE:
        if size <= HEADER + 8:
            raise Malformed("a rotate event names no file")
        return i64(data, at + HEADER)
    if kind in (HEARTBEAT, FORMAT_DESCRIPTION) or not stated:  # These may be sent out of turn.
        return max(offset, stated)
    # The header holds only the low 32 bits.
    return offset + ((stated - offset) & 0xFFFFFFFF)
