"""The one place that says which rows and columns of which view stand for a MySQL table."""

from dataclasses import dataclass
from typing import NamedTuple

from binhouse.verify.fields import fields_of, view_type
from binhouse.verify.tables import SourceColumn, SourceTable
from changes.catalog import Table
from changes.schema import Name
from changes.settings import DEFAULTS
from ingest.mysql.connection import quoted
from ingest.shaping.masks import Masks, pads
from ingest.shaping.settling import condition_of
from storage.holdings import Holdings
from storage.site import Site
from views import shared

VIEW = "_view"
"""What a condition on the view calls it."""


class NoMaskKey(Exception):
    pass


class Shown(NamedTuple):
    table: Table
    view: Name
    origin_column: str


@dataclass(frozen=True)
class Paired:
    column: SourceColumn
    """Its type decides how both sides spell the values."""
    in_mysql: str
    """An expression for the value that the view must have."""
    name: str
    type: str
    converted: bool = False
    """The view may have another type, from which `type` gets the value back."""


@dataclass(frozen=True)
class Pairing:
    table: SourceTable
    view: Name
    versions: Name
    """The view of every stored version of the same rows."""
    columns: tuple[Paired, ...]
    """In the view's order. They include those of the table's key."""
    mysql_where: str = "TRUE"
    origin_column: str = ""
    """Set if the view also has other tables' rows, and perhaps their columns."""


def pair(table: SourceTable, site: Site, shown: Shown | None, mask_key: bytes) -> Pairing:
    view, settings, hidden, where = table.name, DEFAULTS, {}, "TRUE"
    if shown:
        view, settings = shown.view, shown.table.settings
        definition = shown.table.source or shown.table.definition
        hidden = {
            definition.by_stored[stored].name: stored in settings.masked
            for stored in (*settings.excluded, *settings.masked)
        }
        if condition := condition_of(settings, definition):
            where = condition.sql
    if settings.masked and settings.mask_id != Masks(mask_key).id:
        raise NoMaskKey("it has masked columns. Give the --config and the mask key that sync has")
    overridden = {name.lower() for name, _ in settings.types}
    columns = []
    for column in table.columns:
        value = quoted(column.name)
        if hidden.get(column.name):
            column, value = _masked(column, mask_key)
        elif column.name in hidden:
            continue
        converted = bool(settings.origin_column) or column.name.lower() in overridden
        columns.append(
            Paired(column, value, column.name, view_type(column, site.has_time), converted)
        )
    versions = Name(site.versions, str(table.name))
    return Pairing(
        table, view, versions, tuple(columns), where, shown.origin_column if shown else ""
    )


def shown_tables(holdings: Holdings, site: Site) -> dict[Name, Shown]:
    found: dict[Name, Shown] = {}
    for view, members in shared.by_view(holdings.shown.values()).items():
        has_origin = members[0].settings.origin_column
        origin_column = list(shared.columns(site, members, VIEW))[-1] if has_origin else ""
        found |= {table.name: Shown(table, view, origin_column) for table in members}
    return found


def _masked(column: SourceColumn, key: bytes) -> tuple[SourceColumn, str]:
    """MySQL works out the HMAC itself, from the value as it prints it."""
    text = fields_of(column, quoted(column.name), "", None, "")[0].in_mysql
    inner, outer = (f"X'{pad.hex()}'" for pad in pads(key))
    digest = f"UNHEX(SHA2(CONCAT({inner}, CONVERT({text} USING binary)), 256))"
    mask = SourceColumn(
        column.name, "char", "char(64)", column.nullable, "utf8mb4", "utf8mb4_bin", None, None
    )
    return mask, f"SHA2(CONCAT({outer}, {digest}), 256)"
