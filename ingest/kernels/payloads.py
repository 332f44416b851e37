"""The head of a compressed transaction: `Transaction_payload` in MySQL's codecs/binary.cpp.

It is a list of fields, each a type, a length and a value. All three are length-encoded integers.
"""

from ingest.kernels.core import Cells, Int64s, Malformed, in_place, packed_integer

_HEADER = 19
_END_OF_FIELDS, _METHOD_FIELD, _PLAIN_SIZE_FIELD = 0, 2, 3
_ZSTD = 0
_LARGEST_PLAIN_SIZE = 1 << 42
"""Far above any transaction, and low enough that a buffer's sizes add up within 63 bits."""


@in_place
def find_frames(payloads: Cells, plain_sizes: Int64s) -> None:
    """Narrow each event to its zstd frames, and fill in the size that it states for them."""
    data, starts, sizes = payloads
    for i in range(len(starts)):
        end, plain_size = starts[i] + sizes[i], 0
        field, at = packed_integer(data, starts[i] + _HEADER, end)
        while field != _END_OF_FIELDS:
            length, at = packed_integer(data, at, end)
            if not 0 <= length <= end - at:
                raise Malformed("a compressed transaction is cut short")
            if field == _METHOD_FIELD and packed_integer(data, at, end)[0] != _ZSTD:
                raise Malformed("a transaction is compressed with an unknown method")
            if field == _PLAIN_SIZE_FIELD:
                plain_size = packed_integer(data, at, end)[0]
            field, at = packed_integer(data, at + length, end)
        if not 0 < plain_size <= _LARGEST_PLAIN_SIZE:
            raise Malformed("a compressed transaction does not state its size")
        starts[i], sizes[i], plain_sizes[i] = at, end - at, plain_size
