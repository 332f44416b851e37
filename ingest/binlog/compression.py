"""Replaces compressed events by what they hold, in pieces of bounded size.

MySQL compresses a transaction's events together with zstd (control_events.h). MariaDB compresses
the end of a single event with zlib (log_event.cc).
"""

import zlib
from collections.abc import Iterator

import numpy as np
import zstandard

from ingest.binlog.events import Events, Reader, joined
from ingest.kernels import events as layout
from ingest.kernels.core import Malformed
from ingest.mysql.packets import BUFFER_BYTES, LARGEST_PAYLOAD

_MARIADB_QUERY = 165
_MARIADB_PLAIN_TYPES = {165: 2, 166: 23, 167: 24, 168: 25, 169: 30, 170: 31, 171: 32}
_UPDATES = (24, 31)
_END_OF_FIELDS, _ALGORITHM_FIELD, _ZSTD, _UNCOMPRESSED = 0, 2, 0, 255

_COMPRESSED = np.zeros(256, np.bool_)
_COMPRESSED[[layout.PAYLOAD, *_MARIADB_PLAIN_TYPES]] = True


def inflated(events: Events) -> Iterator[Events]:
    compressed = np.flatnonzero(_COMPRESSED[events.types]).tolist()
    if not compressed:
        yield events
        return
    piece = _Piece(events)
    zstd = zstandard.ZstdDecompressor()
    for index in compressed:
        event = events.event(index)
        try:
            if event[layout.TYPE_AT] == layout.PAYLOAD:
                blocks = _payload(event, zstd)
            else:
                blocks = iter([_mariadb_event(event)])
            for block in blocks:
                if piece.size > BUFFER_BYTES:
                    yield piece.take(index)
                piece.add(index, block)
        except (zstandard.ZstdError, zlib.error) as error:
            raise Malformed(f"a compressed event cannot be unpacked: {error}") from None
    yield piece.take(len(events))


class _Piece:
    """Inflated blocks of whole events, and the plain events between them."""

    def __init__(self, source: Events) -> None:
        self._source = source
        self._done = 0
        self._blocks: list[bytes] = []
        self._origins: list[int] = []
        self.size = 0

    def add(self, origin: int, block: bytes) -> None:
        self._blocks.append(block)
        self._origins.append(origin)
        self.size += len(block)

    def take(self, until: int) -> Events:
        source = self._source
        cells, used = layout.split_events(np.frombuffer(bytearray().join(self._blocks), np.uint8))
        block_ends = np.cumsum([len(block) for block in self._blocks])
        if used != self.size or not np.isin(block_ends, cells.starts + cells.sizes).all():
            raise Malformed("a compressed transaction ends within an event")
        origins = np.array(self._origins)[block_ends.searchsorted(cells.starts, "right")]
        plain = self._done + np.flatnonzero(~_COMPRESSED[source.types[self._done : until]])
        types = cells.data[cells.starts + layout.TYPE_AT]
        inner = Events.unclassified(source.file, cells, source.offsets[origins], types)
        order = np.concatenate([plain, origins]).argsort(kind="stable")
        self._done, self._blocks, self._origins, self.size = until, [], [], 0
        return joined([source[plain].detached(), inner])[order]


def _payload(event: bytes, zstd: zstandard.ZstdDecompressor) -> Iterator[bytes]:
    fields = Reader(event, layout.HEADER)
    algorithm = _ZSTD
    while (field := fields.packed()) != _END_OF_FIELDS:
        value = fields.take(fields.packed())
        if field == _ALGORITHM_FIELD:
            algorithm = Reader(value).packed()
    if algorithm == _UNCOMPRESSED:
        yield event[fields.at :]
        return
    if algorithm != _ZSTD:
        raise Malformed(f"a transaction is compressed with the unknown method {algorithm}")
    stream = zstd.stream_reader(memoryview(event)[fields.at :], read_across_frames=True)
    # Most transactions are small, and a read allocates all that it is asked for.
    rest = stream.read(1 << 14)
    if len(rest) == 1 << 14:
        while more := stream.read(max(BUFFER_BYTES, len(rest))):
            rest += more
            _, used = layout.split_events(np.frombuffer(bytearray(rest), np.uint8))
            if used:
                yield rest[:used]
                rest = rest[used:]
            elif len(rest) > LARGEST_PAYLOAD:
                raise Malformed("a compressed event is over 1 GiB")
    if rest:
        yield rest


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
        raise Malformed("a compressed event is not of the size that it states")
    plain[layout.TYPE_AT] = kind
    plain[layout.SIZE_AT : layout.SIZE_AT + 4] = len(plain).to_bytes(4, "little")
    return bytes(plain)
