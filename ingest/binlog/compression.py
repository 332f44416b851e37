"""Replaces compressed events by what they hold, in pieces of bounded size.

MySQL compresses a transaction's events together with zstd (control_events.h). MariaDB compresses
the end of a single event with zlib (log_event.cc).
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import zstandard

from ingest.binlog.events import Events, Reader, joined
from ingest.kernels import events as layout
from ingest.kernels.core import Cells, Int64s, Malformed
from ingest.kernels.payloads import find_frames
from ingest.kernels.text import gather
from ingest.mysql.packets import BUFFER_BYTES, LARGEST_PAYLOAD

_MARIADB_QUERY = 165
_MARIADB_PLAIN_TYPES = {165: 2, 166: 23, 167: 24, 168: 25, 169: 30, 170: 31, 171: 32}
_UPDATES = (24, 31)
_WRONG_SIZE = "a compressed event is not of the size that it states"

_COMPRESSED = np.zeros(256, np.bool_)
_COMPRESSED[[layout.PAYLOAD, *_MARIADB_PLAIN_TYPES]] = True


class _Piece(NamedTuple):
    """Whole events, and for each the index of the compressed one that held it."""

    cells: Cells
    origins: Int64s


def inflated(events: Events) -> Iterator[Events]:
    is_compressed = _COMPRESSED[events.types]
    chosen, done = np.flatnonzero(is_compressed), 0
    if not len(chosen):
        yield events
        return
    is_mysqls = events.types[chosen] == layout.PAYLOAD
    if is_mysqls.any() != is_mysqls.all():
        raise Malformed("events are compressed in both MySQL's way and MariaDB's")
    try:
        for cells, origins in (_mysql_pieces if is_mysqls[0] else _mariadb_pieces)(events, chosen):
            plain = done + np.flatnonzero(~is_compressed[done : origins[-1]])
            types = cells.data[cells.starts + layout.TYPE_AT]
            inner = Events.unclassified(events.file, cells, events.offsets[origins], types)
            order = np.concatenate([plain, origins]).argsort(kind="stable")
            yield joined([events[plain].detached(), inner])[order]
            done = origins[-1]
    except (zstandard.ZstdError, zlib.error) as error:
        raise Malformed(f"a compressed event cannot be unpacked: {error}") from None
    if rest := events[chosen[-1] + 1 :]:
        yield rest


def _mysql_pieces(events: Events, chosen: Int64s) -> Iterator[_Piece]:
    """The frames are read as one stream, so that a small transaction costs no call of its own."""
    frames, sizes = events[chosen].cells, np.empty(len(chosen), np.int64)
    find_frames(frames, sizes)
    ends, taken = sizes.cumsum(), 0
    stream = zstandard.ZstdDecompressor().stream_reader(
        gather(frames).data.data, read_across_frames=True
    )
    rest = np.empty(0, np.uint8)
    while left := int(ends[-1]) - taken - len(rest):
        if len(rest) > LARGEST_PAYLOAD:
            raise Malformed("a compressed event is over 1 GiB")
        most = max(BUFFER_BYTES, min(len(rest), LARGEST_PAYLOAD + 1 - len(rest)))
        data = np.empty(len(rest) + min(left, most), np.uint8)
        data[: len(rest)] = rest
        if stream.readinto(data[len(rest) :].data) < len(data) - len(rest):
            raise Malformed(_WRONG_SIZE)
        cells, used = layout.split_events(data)
        firsts = taken + cells.starts.astype(np.int64)
        origins = ends.searchsorted(firsts, "right")
        if (firsts + cells.sizes > ends[origins]).any():
            raise Malformed("a compressed transaction ends within an event")
        if used:
            yield _Piece(cells, chosen[origins])
        rest, taken = data[used:], taken + used
    if len(rest) or stream.read(1):
        raise Malformed(_WRONG_SIZE)


def _mariadb_pieces(events: Events, chosen: Int64s) -> Iterator[_Piece]:
    data, first = bytearray(), 0
    for count, index in enumerate(chosen, 1):
        data += _mariadb_event(events.event(index))
        if len(data) > BUFFER_BYTES or count == len(chosen):
            yield _Piece(layout.split_events(np.frombuffer(data, np.uint8))[0], chosen[first:count])
            data, first = bytearray(), count


def _mariadb_event(event: bytes) -> bytes:
    kind = _MARIADB_PLAIN_TYPES[event[layout.TYPE_AT]]
    if event[layout.TYPE_AT] == _MARIADB_QUERY:
        fields = Reader(event, layout.QUERY_DATABASE_SIZE_AT)
        database_size, _error, status_size = fields.integer(1), fields.take(2), fields.integer(2)
        fields.take(status_size + database_size + 1)
    else:
        fields = Reader(event, layout.HEADER + layout.TABLE_ID_SIZE + 2)
        if kind >= 30:
            fields.take(fields.integer(2) - 2)
        fields.take((fields.packed() + 7) // 8 * (2 if kind in _UPDATES else 1))
    plain = bytearray(event[: fields.at])
    size = int.from_bytes(fields.take(fields.integer(1) & 7), "big")
    if not 0 < size <= LARGEST_PAYLOAD:
        raise Malformed("a compressed event is empty or over 1 GiB")
    inflater = zlib.decompressobj()
    plain += inflater.decompress(event[fields.at :], size)
    if not inflater.eof:
        raise Malformed(_WRONG_SIZE)
    plain[layout.TYPE_AT] = kind
    plain[layout.SIZE_AT : layout.SIZE_AT + 4] = len(plain).to_bytes(4, "little")
    return bytes(plain)
