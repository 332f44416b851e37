"""The one place that says which rows and columns of which view stand for a MySQL table."""

from dataclasses import dataclass

from binhouse.verify.fields import view_type
from binhouse.verify.tables import SourceColumn, SourceTable
from changes.schema import Name
from ingest.mysql.connection import quoted
from storage.site import Site

VIEW = "_view"
"""What a condition on the view calls it."""


@dataclass(frozen=True)
class Paired:
    column: SourceColumn
    """Its type decides how both sides spell the values."""
    in_mysql: str
    """An expression for the value that the view must have."""
    name: str
    type: str


@dataclass(frozen=True)
class Pairing:
    table: SourceTable
    view: Name
    versions: Name
    """The view of every stored version of the same rows."""
    columns: tuple[Paired, ...]
    """In the view's order. They must include those of the table's key."""
    mysql_where: str = "TRUE"
    view_where: str = "TRUE"
    """It is applied to both views."""
    unpaired: frozenset[str] = frozenset()
    """Columns that the view may have besides."""


def pair(table: SourceTable, site: Site) -> Pairing:
    return Pairing(
        table,
        view=view_of(table.name),
        versions=Name(site.versions, str(table.name)),
        columns=tuple(
            Paired(c, quoted(c.name), c.name, view_type(c, site.has_time)) for c in table.columns
        ),
    )


def view_of(table: Name) -> Name:
    return table
