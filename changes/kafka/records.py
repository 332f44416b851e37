"""The records of a stream, and the two rules that say which of them count.

1. A record names the offset at which its writer expects it, and counts only there. A capture
   begins with a CLAIM, which counts anywhere. That takes the offset which any older capture
   expects next, so whatever that one writes afterwards is void, however late it arrives.
2. A record names the checksum of the one that counted before it; after a CLAIM, that of the last
   commit. So a reader notices anything that went missing or was replaced.

A writer sends a batch only once it knows that the one before counted. So a commit that counts
proves all that it covers, and readers can tell so from that one record.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa
import zstandard

from changes.errors import Fatal
from changes.kafka.envelope import Broken, seal, unreadable, unseal

PIECE_BYTES = 480 << 10
"""Before compression. Two pieces that do not compress at all still fit in one batch."""
LARGEST_PAYLOAD = 16 << 30
"""Room for both images of a 1 GB row, grown by conversion to UTF-8, with their exact columns."""


class Kind(StrEnum):
    CLAIM = "claim"
    CATALOG = "catalog"
    REMINDER = "reminder"
    """The current catalog once more, so that retention cannot remove the only one."""
    ROWS = "rows"
    COPIED = "copied"
    COMMIT = "commit"


class Piece(NamedTuple):
    """A part of one message's payload, compressed on its own."""

    kind: Kind
    size: int = 0
    """Of the whole payload."""
    start: int = 0
    data: bytes = b""

    @property
    def last(self) -> bool:
        return self.start + PIECE_BYTES >= self.size


@dataclass(frozen=True)
class Record:
    offset: int
    checksum: int
    at: int
    after: int
    writer: int
    """Higher for a capture that started later."""
    catalog: int
    """The offset at which the newest catalog begins."""
    piece: Piece

    @property
    def counts(self) -> bool:
        return self.at == self.offset or self.piece.kind is Kind.CLAIM

    @property
    def commits(self) -> bool:
        return self.counts and self.piece.kind is Kind.COMMIT and self.piece.last


def pack(piece: Piece, *, at: int, after: int, writer: int, catalog: int) -> tuple[bytes, int]:
    """A record's value, and its checksum."""
    return seal({"at": at, "after": after, "writer": writer, "catalog": catalog, **piece._asdict()})


def unpack(offset: int, value: bytes) -> Record:
    fields, checksum = unseal(offset, value)
    try:
        at, after, writer, catalog, size, start = (
            int(fields[name]) for name in ("at", "after", "writer", "catalog", "size", "start")
        )
        piece = Piece(Kind(fields["kind"]), size, start, fields["data"])
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise unreadable(offset) from error
    return Record(offset, checksum, at, after, writer, catalog, piece)


class Splitter:
    def __init__(self) -> None:
        self._zstd = zstandard.ZstdCompressor(level=1)

    def split(self, kind: Kind, payload: memoryview) -> Iterator[Piece]:
        if (size := len(payload)) > LARGEST_PAYLOAD:
            raise Fatal(f"A message of {size:,} bytes is too large. Exclude the largest columns.")
        for start in range(0, max(size, 1), PIECE_BYTES):
            yield Piece(
                kind, size, start, self._zstd.compress(payload[start : start + PIECE_BYTES])
            )


class Joiner:
    """Puts payloads together from the records that count."""

    def __init__(self, after: int) -> None:
        self._zstd = zstandard.ZstdDecompressor()
        self.restart(after)

    def restart(self, after: int) -> None:
        """Drop an unfinished payload, and expect the successor of the record with this checksum."""
        self._after = after
        self._payload = pa.allocate_buffer(0)
        self._filled = 0

    def add(self, record: Record) -> pa.Buffer | None:
        """The payload, if this is its last piece."""
        offset, piece = record.offset, record.piece
        if record.after != self._after:
            raise Broken(
                f"the record at offset {offset} does not follow the last one that was read, so"
                " Kafka has lost records or capture has begun a new stream",
                offset,
                forked=True,
            )
        if piece.start != self._filled or not 0 <= piece.size <= LARGEST_PAYLOAD:
            raise unreadable(offset)
        if not piece.start:
            self._payload = pa.allocate_buffer(piece.size)
        if piece.size != self._payload.size:
            raise unreadable(offset)
        self._after = record.checksum
        room = memoryview(self._payload)[piece.start : piece.start + PIECE_BYTES]
        try:
            # Into a fixed space, so that no size that a frame states is ever believed.
            with self._zstd.stream_reader(piece.data) as frame:
                if (room and frame.readinto(room) != len(room)) or frame.read(1):
                    raise unreadable(offset)
        except (TypeError, zstandard.ZstdError) as error:
            raise unreadable(offset) from error
        self._filled += len(room)
        if not piece.last:
            return None
        payload = self._payload
        self.restart(record.checksum)
        return payload
