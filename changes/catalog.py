"""Which stored table stands for which MySQL table, and in what state.

A stored table goes from COPYING (or, if MySQL created it empty, from LIVE) onwards, never back:

    COPYING ──▶ LIVE ──▶ FROZEN ──▶ gone, once its successor is LIVE
                  └────────┴──────▶ SET_ASIDE ──▶ gone

A name has at most one table that readers see, and at most one that takes changes.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from changes.schema import Definition, Name
from changes.settings import DEFAULTS, Heir, Settings


class State(StrEnum):
    COPYING = "copying"
    """Takes changes; readers do not see it yet."""
    LIVE = "live"
    FROZEN = "frozen"
    """Takes no changes; readers see it as of its last commit until a new copy replaces it."""
    SET_ASIDE = "set aside"
    """Dropped or truncated in MySQL; kept out of sight for a time."""
    WATCHED = "watched"
    """Not mirrored and not stored: its changes travel only for the cascades that they cause."""


@dataclass(frozen=True)
class Table:
    stored: str
    """Unique among all tables that the stream ever had."""
    name: Name
    definition: Definition
    state: State
    since: float = 0
    """When it entered this state, in seconds since 1970."""
    snapshot: int = 0
    """While COPYING: 0 if it is read in key ranges, at no one position, under full row images.

    Otherwise its copy is the table as of the place in the stream where it joined the catalog,
    and the changes that follow must wait for the copy's end. Tables of one snapshot have the same
    number, and become LIVE in the same commit.
    """

    settings: Settings = DEFAULTS
    source: Definition | None = None
    """MySQL's definition, if `definition` leaves out or masks columns. Only capture reads it."""

    @property
    def view(self) -> Name:
        return self.settings.shown_as or self.name

    @property
    def number(self) -> int:
        """Tables are numbered in the order in which they joined the catalog."""
        return int(self.stored.rpartition("_")[2])

    @property
    def shown(self) -> bool:
        return self.state in (State.LIVE, State.FROZEN)

    @property
    def takes_changes(self) -> bool:
        return self.state in (State.COPYING, State.LIVE, State.WATCHED)


@dataclass(frozen=True)
class Wait:
    """Why a name awaits a new copy."""

    reason: str
    held: bool = False
    """The copy cannot succeed until a person removes the cause; it is tried again now and then."""
    needs_snapshot: bool = False


@dataclass(frozen=True)
class Catalog:
    generation: int = 0
    """Rises with each catalog that is sent."""
    tables: dict[str, Table] = field(default_factory=dict)
    """By stored name."""
    waiting: dict[Name, Wait] = field(default_factory=dict)
    """Names whose copy has yet to begin. Their changes are not sent."""
    config: str = ""
    """A fingerprint of capture's config, if it has one."""
    heirs: tuple[Heir, ...] = ()

    @cached_property
    def followed(self) -> dict[Name, Table]:
        return {table.name: table for table in self.tables.values() if table.takes_changes}

    @cached_property
    def shown(self) -> dict[Name, Table]:
        return {table.name: table for table in self.tables.values() if table.shown}
