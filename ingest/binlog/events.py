"""A run of binlog events from one file, as arrays."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.binlog.position import Position
from ingest.kernels import events as layout
from ingest.kernels.core import Bytes, Cells, Int32s, Int64s, Malformed, Strings
from ingest.kernels.events import Flags, Role
from ingest.kernels.text import gather

_THREAD_SPECIFIC = 4
_COMMIT_TIME_AT = layout.HEADER + 42


class Query(NamedTuple):
    sql: bytes
    database: str
    status_vars: bytes
    timestamp: int
    error: int
    """Not 0 if the statement failed after it had changed something."""
    uses_temporary_table: bool


@dataclass(frozen=True)
class Events:
    file: str
    data: Bytes
    starts: Int32s
    sizes: Int32s
    """Without the checksum."""
    offsets: Int64s
    """Where in the file each event ends."""
    types: Bytes
    roles: Bytes
    ends: Flags
    """Whether no transaction is open after the event."""

    @staticmethod
    def unclassified(file: str, cells: Cells, offsets: Int64s, types: Bytes) -> "Events":
        roles, ends = np.zeros(len(offsets), np.uint8), np.zeros(len(offsets), np.bool_)
        return Events(file, *cells, offsets, types, roles, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> "Events":
        arrays: tuple[Any, ...] = (
            self.starts, self.sizes, self.offsets, self.types, self.roles, self.ends,
        )  # fmt: skip
        return Events(self.file, self.data, *(array[chosen] for array in arrays))

    @property
    def cells(self) -> Cells:
        return Cells(self.data, self.starts, self.sizes)

    @property
    def size(self) -> int:
        return int(self.sizes.sum())

    def where(self, *roles: Role) -> list[int]:
        wanted = np.zeros(len(Role), np.bool_)
        wanted[list(roles)] = True
        indices: list[int] = np.flatnonzero(wanted[self.roles]).tolist()
        return indices

    def transaction_start(self, index: int) -> int:
        """The index of the first event of the transaction, or 0 if that came earlier."""
        after_ends = self._after_ends
        return int(after_ends[after_ends.searchsorted(index, "right") - 1])

    def whole(self) -> int:
        """How many events come before the transaction that is still open, if any."""
        return int(self._after_ends[-1])

    @cached_property
    def _after_ends(self) -> Int64s:
        return np.concatenate([[0], np.flatnonzero(self.ends) + 1])

    def position_after(self, index: int) -> Position:
        return Position.of(self.file, int(self.offsets[index]))

    def event(self, index: int | np.integer[Any]) -> bytes:
        return self.data[self.starts[index] :][: self.sizes[index]].tobytes()

    def bytes_at(self, starts: Int32s, size: int) -> Bytes:
        """One row of `size` bytes for each start."""
        gathered = gather(Cells(self.data, starts, np.full(len(starts), size, np.int32)))
        return gathered.data.reshape(-1, size)

    def timestamp(self, index: int) -> int:
        return int.from_bytes(self.data[self.starts[index] :][:4].tobytes(), "little")

    def last_commit_time(self) -> float | None:
        """By the server's clock. Only MySQL's GTID events have more than the statement's start."""
        gtids = np.flatnonzero(self.roles == Role.GTID.value)[-1:].tolist()
        return self.commit_time(gtids[-1]) if gtids else None

    def commit_time(self, gtid: int) -> float:
        event = self.event(gtid)
        if event[layout.TYPE_AT] not in (layout.GTID, layout.ANONYMOUS_GTID):
            return self.timestamp(gtid)
        return int.from_bytes(event[_COMMIT_TIME_AT:][:7], "little") % (1 << 55) / 1e6

    def query(self, index: int) -> Query:
        event = self.event(index)
        database_size, error, status_size = struct.unpack_from(
            "<BHH", event, layout.QUERY_DATABASE_SIZE_AT
        )
        database_at = layout.QUERY_STATUS_AT + status_size
        try:
            database = event[database_at:][:database_size].decode()
        except UnicodeDecodeError:
            raise Malformed("the database of a query event is not named in UTF-8") from None
        return Query(
            sql=event[database_at + database_size + 1 :],
            database=database,
            status_vars=event[layout.QUERY_STATUS_AT : database_at],
            timestamp=self.timestamp(index),
            error=error,
            uses_temporary_table=bool(event[layout.FLAGS_AT] & _THREAD_SPECIFIC),
        )

    def detached(self) -> "Events":
        """With a copy of just these events' bytes, so that it outlives the socket's buffer."""
        copy: Strings = gather(self.cells)
        return replace(self, data=copy.data, starts=copy.offsets[:-1].astype(np.int32))


def joined(parts: Sequence[Events]) -> Events:
    """The parts in order, in the last one's file. Parts that share their bytes still do."""
    parts = [part for part in parts if len(part)] or parts[-1:]
    if len(parts) == 1:
        return parts[0]
    buffers = {id(part.data): part.data for part in parts}
    bases = dict(zip(buffers, np.cumsum([0, *map(len, buffers.values())]).tolist(), strict=False))
    return Events(
        parts[-1].file,
        np.concatenate(list(buffers.values())) if len(buffers) > 1 else parts[0].data,
        np.concatenate([part.starts + bases[id(part.data)] for part in parts]),
        np.concatenate([part.sizes for part in parts]),
        np.concatenate([part.offsets for part in parts]),
        np.concatenate([part.types for part in parts]),
        np.concatenate([part.roles for part in parts]),
        np.concatenate([part.ends for part in parts]),
    )


class Reader:
    """Reads the fields of one rare event. Running past its end is `Malformed`."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data = data
        self.at = at

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self.at:
            raise Malformed("an event is cut short")
        self.at += size
        return self._data[self.at - size : self.at]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def packed(self) -> int:
        """MySQL's length-encoded integer."""
        first = self.integer(1)
        return first if first < 0xFB else self.integer({0xFC: 2, 0xFD: 3}.get(first, 8))

    @property
    def done(self) -> bool:
        return self.at == len(self._data)
