"""The text of a table's views: all that follows the name in a CREATE VIEW.

A reader's view passes the watermark to an inner one. With a single view, ClickHouse would pin the
table's parts before it read the watermark, and miss the rows of a commit in between.
"""

import re

from changes.catalog import Table
from changes.messages import SIGN, VERSION
from changes.schema import Column
from storage import books, sql
from storage.site import READER_SETTINGS, Site
from storage.stored_table import SLOT
from views import values

RETRY = "binhouse: snapshot too old, retry the query"

_SOURCE = "_binhouse_rows"
_PARAMETER = "_binhouse_watermark"


def inner_view(site: Site, table: Table, earliest_watermark: int) -> str:
    settings = site.known(READER_SETTINGS) | (
        {"select_sequential_consistency": 1} if site.cloud else {}
    )
    watermark = f"{{{_PARAMETER}:UInt64}}"
    retry = sql.text(RETRY)
    needed = settings | {"enable_analyzer": 1}  # Which a view cannot set.
    changed = " OR ".join(f"getSetting('{name}') != {value}" for name, value in needed.items())
    advice = sql.text(f"binhouse: this view needs the settings {sql.assignments(needed)}")
    return (
        f"AS SELECT {', '.join(column.stored for column in table.definition.columns)}"
        f" FROM {site.table(table.stored)} FINAL"
        f" PREWHERE {VERSION} <= {watermark}"
        f" OR throwIf({SLOT} = 0 AND {VERSION} > {watermark}, {retry})"
        f" WHERE {SIGN} > 0 AND NOT throwIf({watermark} < {earliest_watermark}, {retry})"
        f" AND NOT throwIf({changed}, {advice})"
        # ClickHouse 25.8 would discard the column after PREWHERE, though FINAL needs it.
        f" AND NOT ignore({VERSION})"
        f" SETTINGS {sql.assignments(settings)}"
    )


def current_view(site: Site, table: Table, inner: str) -> str:
    columns = table.definition.columns
    declared = ", ".join(
        f"{sql.name(column.name)} {values.shown_type(site, column)}" for column in columns
    )
    return (
        f"({declared}) AS SELECT {', '.join(_shown(site, column) for column in columns)}"
        f" FROM {site.table(inner)}({_PARAMETER} = {books.watermark(site)}) AS {_SOURCE}"
    )


def versions_view(site: Site, table: Table) -> str:
    columns = table.definition.columns
    taken = {column.name for column in columns}
    ours = {f"{c.name}_exact": values.exact(site, c, _SOURCE) for c in columns if c.exact}
    ours |= {name: f"{_SOURCE}.{name}" for name in (SIGN, VERSION)}
    listed = [_shown(site, column) for column in columns]
    for name, value in ours.items():
        while name in taken:
            name += "_"
        taken.add(name)
        listed.append(f"{value} AS {sql.name(name)}")
    return f"AS SELECT {', '.join(listed)} FROM {site.table(table.stored)} AS {_SOURCE}"


def _shown(site: Site, column: Column) -> str:
    return f"{values.shown(site, column, _SOURCE)} AS {sql.name(column.name)}"


def is_passing(error: str) -> bool:
    """Whether a query failed only because a view moved on under it."""
    shard = r"(Received from \S+ (DB::Exception: )?)?"
    return bool(
        re.match(
            rf"{shard}({RETRY}|Unknown table (function|expression identifier) \S+_from_\d+)", error
        )
    )
