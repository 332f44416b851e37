"""The one stream that every source gives and every target takes.

Nothing counts until a `Commit` follows it. A `Catalog` comes only straight after a commit or at
the start of a run, and a commit comes straight after it, so rows never straddle two catalogs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any, Protocol

import pyarrow as pa

from changes.catalog import Catalog
from changes.repairs import Repair
from changes.schema import Name

SIGN = "_sign"
"""int8: 1 for a row as it now is, -1 for a row as it was when it was deleted or updated."""
VERSION = "_version"
"""uint64: counts row images in binlog order, over all tables. Copied rows have 0."""
FLAGS = "_flags"
"""uint8: see `Flag`."""
ROW = "_row"
"""uint64, keyless tables only: tells equal rows apart. On a row with sign -1 it means nothing."""
ABSENT = "_absent"
"""binary, only if some image is partial: empty, or one byte a column, each a `Presence`."""


class Flag(IntFlag):
    PAIRED = 1
    """Half of an UPDATE: the old image, which the new one follows, or that new one.

    An UPDATE is sent as its new image alone, without this flag, if that is whole, the table has
    a key, and no column changed that is in the key or that a foreign key acts upon.
    """
    CASCADES = 2
    """On an old image: MySQL let foreign keys act on this change, and did not log what they did."""


class Presence:
    LOGGED = 0
    ABSENT = 1
    """Not logged: as in the stored row, or, on an INSERT, the default. The cell is a filler."""
    JSON_EDITS = 2
    """The cell holds edits to the stored row's document (see `changes.json_edits`)."""


@dataclass(frozen=True)
class Rows:
    """The changes of one stretch of the binlog, by stored table, each in version order.

    A table has one Arrow column for each of MySQL's, under its stored name and of its
    `arrow_type`; then those `exact` columns that are not empty throughout; then ours, above.
    The two halves of an UPDATE are in the same message.
    """

    tables: dict[str, pa.Table]


@dataclass(frozen=True)
class Copied:
    """Rows read from a table that is COPYING: its columns as in `Rows`, and of ours only ROW."""

    stored: str
    rows: pa.Table


@dataclass(frozen=True)
class Commit:
    """All that came before is a whole number of MySQL's transactions."""

    version: int
    """Above that of the last commit; no lower than any row before, and below every row after."""
    origin: str
    """Names the stream. It is chosen on the first run, and a target takes only one."""
    checkpoint: dict[str, Any]
    """What capture needs in order to go on from here. Plain data, which only capture reads."""
    as_of: float
    """The moment, by capture's clock, up to which MySQL's commits are included."""
    copied: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each table that is COPYING: the rows read so far, and an estimate of all."""
    repaired: tuple[str, ...] = ()
    """The tokens of the latest repairs that are complete."""
    route: dict[str, Any] = field(default_factory=dict)
    """What the transport needs in order to go on from here. Plain data, which only it reads."""
    sent: float = 0
    """When it was handed to Kafka, by capture's clock. An applier learns that clock from it."""


@dataclass(frozen=True)
class Rewind:
    """Forget all since the last commit: its writer was replaced by one that starts from there."""


@dataclass(frozen=True)
class Joined:
    """The stream is picked up midway, with this catalog: earlier rows of its tables are missed.

    It stands where a `Catalog` could, and a commit comes straight after it.
    """

    catalog: Catalog


Message = Catalog | Rows | Copied | Commit | Rewind | Joined


def message_bytes(message: Message) -> int:
    """The memory that its rows take."""
    tables = message.tables.values() if isinstance(message, Rows) else ()
    copied = message.rows.get_total_buffer_size() if isinstance(message, Copied) else 0
    return int(copied + sum(table.get_total_buffer_size() for table in tables))


@dataclass(frozen=True)
class Progress:
    """A target's last commit, and the catalog as of that commit."""

    commit: Commit
    catalog: Catalog


class Source(Protocol):
    def read(self, after: Progress | None) -> Iterator[Message | None]:
        """Yield what follows `after`, and None at least twice a second while there is nothing.

        It ends only if the source was opened to run once. After an error it is called anew.
        """

    def request_copy(self, name: Name, reason: str) -> None:
        """Ask for a new copy of a table. May be called from another thread, and repeatedly."""

    def request_repair(self, repair: Repair) -> None:
        """Likewise."""

    def acknowledge(self, commit: Commit) -> None:
        """The target has made this commit durable. Called from another thread."""

    def close(self) -> None: ...


class Inbox(Protocol):
    """What people and appliers ask of capture. It is open until a commit shows it answered."""

    def open_requests(self, progress: Progress) -> tuple[dict[Name, str], list[Repair]]:
        """New copies, with the reasons, and repairs."""


class Target(Protocol):
    @property
    def flush_interval(self) -> float:
        """The seconds that should pass between flushes, as things now stand."""

    def recover(self) -> Progress | None:
        """Discard what is not committed, and say where to go on. Called again after any error."""

    def apply(self, message: Message) -> None:
        """May hold commits back in order to make several durable at once."""

    def flush(self) -> None:
        """Make every commit so far durable."""

    def wanted_copies(self) -> dict[Name, str]:
        """Tables that need a new copy as of the last flush, with the reasons."""

    def close(self) -> None: ...
