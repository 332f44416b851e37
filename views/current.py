"""The text of a table's views: all that follows the name in a CREATE VIEW.

A reader's view passes the watermark to an inner one. With a single view, ClickHouse would pin the
table's parts before it read the watermark, and miss the rows of a commit in between.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from changes.catalog import Table
from changes.messages import SIGN, VERSION
from changes.schema import Column
from storage import books, sql
from storage.site import READER_SETTINGS, Site
from storage.stored_table import SLOT
from views import shared, values

RETRY = "binhouse: snapshot too old, retry the query"

SOURCE = "_binhouse_rows"
_PARAMETER = "_binhouse_watermark"


class Text(NamedTuple):
    outer: str
    inner: dict[str, str]
    """The views that it reads, by their names in the database of stored tables."""


def inner_view(site: Site, stored: str, columns: Sequence[str], earliest_watermark: int) -> str:
    settings = site.known(READER_SETTINGS) | (
        {"select_sequential_consistency": 1} if site.cloud else {}
    )
    watermark = f"{{{_PARAMETER}:UInt64}}"
    retry = sql.text(RETRY)
    needed = settings | {"enable_analyzer": 1}  # Which a view cannot set.
    changed = " OR ".join(f"getSetting('{name}') != {value}" for name, value in needed.items())
    advice = sql.text(f"binhouse: this view needs the settings {sql.assignments(needed)}")
    return (
        f"AS SELECT {', '.join(columns)} FROM {site.table(stored)} FINAL"
        f" PREWHERE {VERSION} <= {watermark}"
        f" OR throwIf({SLOT} = 0 AND {VERSION} > {watermark}, {retry})"
        f" WHERE {SIGN} > 0 AND NOT throwIf({watermark} < {earliest_watermark}, {retry})"
        f" AND NOT throwIf({changed}, {advice})"
        # ClickHouse 25.8 would discard the column after PREWHERE, though FINAL needs it.
        f" AND NOT ignore({VERSION})"
        f" SETTINGS {sql.assignments(settings)}"
    )


def current_view(site: Site, members: Sequence[Table], earliest_watermark: int) -> Text:
    columns = shared.columns(site, members, SOURCE)
    inner, selects = {}, []
    for place, table in enumerate(members):
        name = inner_name(table.stored, earliest_watermark)
        stored = [column.stored for column in table.definition.columns]
        inner[name] = inner_view(site, table.stored, stored, earliest_watermark)
        listed = (f"{each[place]} AS {sql.name(column)}" for column, (_, each) in columns.items())
        selects.append(f"SELECT {', '.join(listed)} FROM {as_committed(site, name)} AS {SOURCE}")
    declared = ", ".join(f"{sql.name(column)} {shown}" for column, (shown, _) in columns.items())
    union = f"SELECT * FROM ({' UNION ALL '.join(selects)}) AS members"
    return Text(f"({declared}) AS {union if selects[1:] else selects[0]}", inner)


def inner_name(stored: str, earliest_watermark: int) -> str:
    return f"{stored}_from_{earliest_watermark}"


def as_committed(site: Site, inner: str) -> str:
    return f"{site.table(inner)}({_PARAMETER} = {books.watermark(site)})"


def versions_view(site: Site, tables: Sequence[Table], _earliest_watermark: int) -> Text:
    [table] = tables
    columns = table.definition.columns
    taken = {column.name for column in columns}
    ours = {f"{c.name}_exact": values.exact(site, c, SOURCE) for c in columns if c.exact}
    ours |= {name: f"{SOURCE}.{name}" for name in (SIGN, VERSION)}
    listed = [_shown(site, column) for column in columns]
    for name, value in ours.items():
        while name in taken:
            name += "_"
        taken.add(name)
        listed.append(f"{value} AS {sql.name(name)}")
    return Text(f"AS SELECT {', '.join(listed)} FROM {site.table(table.stored)} AS {SOURCE}", {})


def _shown(site: Site, column: Column) -> str:
    return f"{values.shown(site, column, SOURCE)} AS {sql.name(column.name)}"


def is_passing(error: str) -> bool:
    """Whether a query failed only because a view moved on under it."""
    shard = r"(Received from \S+ (DB::Exception: )?)?"
    return bool(
        re.match(
            rf"{shard}({RETRY}|Unknown table (function|expression identifier) \S+_from_\d+)", error
        )
    )
