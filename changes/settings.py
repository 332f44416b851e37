"""How one table is to be mirrored. Capture works it out from the config, for the catalog.

A stored table's settings never change, but for `shown_as`, `origin_column`, the length of a
history, and the hiding of a column that is added in place. Neither do the names and types of the
columns that they mention. Anything else starts a new copy.
"""

from dataclasses import dataclass
from typing import NamedTuple

from changes.schema import Name

Pairs = tuple[tuple[str, str], ...]


class Rollup(NamedTuple):
    name: str
    group_by: tuple[str, ...]
    values: tuple[str, ...]
    """Each a `count()`, `sum(…)` or `avg(…)`. Both may end in `AS name`."""


@dataclass(frozen=True)
class Settings:
    """Columns go by MySQL's names and expressions are ClickHouse's, unless said."""

    shown_as: Name | None = None
    """The view's name, if it is not the table's."""
    origin_column: str = ""
    """If set, the view is shared with other tables, and this column says which a row is from."""
    excluded: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()
    """Both by stored name."""
    mask_id: str = ""
    """Tells one key of the masks from another."""
    where: str = ""
    """In MySQL's SQL. Only rows that match are sent, so a change may concern one never stored."""
    order_by: tuple[str, ...] = ()
    partition_by: str = ""
    codecs: Pairs = ()
    indexes: Pairs = ()
    """Each index's name, and all that follows that in its definition."""
    types: Pairs = ()
    history_days: float = 0
    rollups: tuple[Rollup, ...] = ()

    @property
    def needs_old_rows(self) -> bool:
        """If so, each UPDATE is sent as a pair, and rows are never repaired one by one."""
        return bool(self.order_by or self.partition_by or self.needs_journal)

    @property
    def needs_journal(self) -> bool:
        """If so, every old and new row counts, also one that the same commit changes again."""
        return bool(self.history_days or self.rollups)

    @property
    def expressions(self) -> list[str]:
        """All the text that may name a column."""
        return [
            self.where,
            self.partition_by,
            *self.order_by,
            *(column for column, _ in (*self.codecs, *self.types)),
            *(definition for _, definition in self.indexes),
            *(text for rollup in self.rollups for text in (*rollup.group_by, *rollup.values)),
        ]


DEFAULTS = Settings()


class Heir(NamedTuple):
    """A column that is hidden because it is, or once was, one that the config names."""

    table: Name
    column: str
    """In lower case. Empty once it was dropped."""
    named_table: Name
    entry: str
    """Of the `exclude_columns` or `mask_columns` of that table."""
