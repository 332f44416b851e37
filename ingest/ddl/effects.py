"""What a statement can do to tables. A Definition of None means: copy the table again."""

from collections.abc import Callable
from dataclasses import dataclass

from changes.schema import Definition, Name


@dataclass(frozen=True)
class Create:
    name: Name
    if_not_exists: bool
    define: Callable[[str | None], Definition | None]
    """Takes the default collation of the table's database, if that is known."""


@dataclass(frozen=True)
class CreateLike:
    name: Name
    like: Name
    if_not_exists: bool


@dataclass(frozen=True)
class Alter:
    name: Name
    change: Callable[[Definition], Definition | None]
    """Leaves the change of name to `renamed_table`, which comes after it."""
    new_name: Name | None = None
    references: tuple[Name, ...] = ()
    """The parents that the statement names, whether or not it can be followed."""


@dataclass(frozen=True)
class Rename:
    old: Name
    new: Name


@dataclass(frozen=True)
class Truncate:
    name: Name


@dataclass(frozen=True)
class Drop:
    name: Name


@dataclass(frozen=True)
class DropDatabase:
    database: str


@dataclass(frozen=True)
class DatabaseCollation:
    database: str
    collation: str | None
    """None if it is no longer known."""
    if_not_exists: bool


@dataclass(frozen=True)
class Unsure:
    """The table may have changed in any way. It may be new or gone, or never have existed."""

    name: Name


@dataclass(frozen=True)
class AnyWrite:
    """Any table may have changed."""

    what: str
    """The first keyword, so that it is safe to log."""


Effect = (
    Create
    | CreateLike
    | Alter
    | Rename
    | Truncate
    | Drop
    | DropDatabase
    | DatabaseCollation
    | Unsure
    | AnyWrite
)
