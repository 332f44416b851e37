"""The text of a table's views: all that follows the name in a CREATE VIEW.

A reader's view passes the watermark to an inner one. With a single view, ClickHouse would pin the
table's parts before it read the watermark, and miss the rows of a commit in between.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from changes.catalog import Table
from changes.messages import SIGN, VERSION
from storage import books, sql, values
from storage.arrangement import SLOT
from storage.site import PRUNING, READER_SETTINGS, Site
from views import shared

RETRY = "binhouse: snapshot too old, retry the query"
SOURCE = "_binhouse_rows"

_PARAMETER = "_binhouse_watermark"
WATERMARK = f"{{{_PARAMETER}:UInt64}}"
"""As an inner view has it."""


class Text(NamedTuple):
    outer: str
    inner: dict[str, str]
    """The views that it reads, by their names in the database of stored tables."""
    is_sink: bool = False
    """If so, it is no view, and `outer` is its columns."""


def current_view(site: Site, members: Sequence[Table], earliest_watermark: int) -> Text:
    columns = shared.columns(site, members, SOURCE)
    inner, selects = {}, []
    for place, table in enumerate(members):
        name = inner_name(table.stored, earliest_watermark)
        stored = [column.stored for column in table.definition.columns]
        inner[name] = f"AS {committed_rows(site, table.stored, stored, earliest_watermark)}"
        if table.settings.partition_by and (pruning := site.known(PRUNING)):
            inner[name] += f", {sql.assignments(pruning)}"
        own = listed({column: each[place] for column, (_, each) in columns.items()})
        selects.append(f"SELECT {own} FROM {as_committed(site, name)} AS {SOURCE}")
    declared = ", ".join(f"{sql.name(column)} {shown}" for column, (shown, _) in columns.items())
    union = f"SELECT * FROM ({' UNION ALL '.join(selects)}) AS members"
    return Text(f"({declared}) AS {union if selects[1:] else selects[0]}", inner)


def versions_view(site: Site, tables: Sequence[Table], _earliest_watermark: int) -> Text:
    [table] = tables
    columns = table.definition.columns
    ours = {f"{c.name}_exact": values.exact(site, c, SOURCE) for c in columns if c.exact}
    ours |= {name: f"{SOURCE}.{name}" for name in (SIGN, VERSION)}
    every = listed(beside(shown_values(site, table), ours))
    return Text(f"AS SELECT {every} FROM {site.table(table.stored)} AS {SOURCE}", {})


def committed_rows(site: Site, stored: str, columns: Sequence[str], earliest_watermark: int) -> str:
    """A SELECT for an inner view. It ends with its settings."""
    return (
        f"SELECT {', '.join(columns)} FROM {site.table(stored)} FINAL"
        f" PREWHERE {VERSION} <= {WATERMARK}"
        f" OR throwIf({SLOT} = 0 AND {VERSION} > {WATERMARK}, {sql.text(RETRY)})"
        f" WHERE {SIGN} > 0 AND {guards(site, earliest_watermark)}"
        # ClickHouse 25.8 would discard the column after PREWHERE, though FINAL needs it.
        f" AND NOT ignore({VERSION}) {own_settings(site)}"
    )


def guards(site: Site, earliest_watermark: int) -> str:
    needed = _settings(site) | {"enable_analyzer": 1}  # Which a view cannot set.
    changed = " OR ".join(f"getSetting('{name}') != {value}" for name, value in needed.items())
    advice = sql.text(f"binhouse: this view needs the settings {sql.assignments(needed)}")
    return (
        f"NOT throwIf({WATERMARK} < {earliest_watermark}, {sql.text(RETRY)})"
        f" AND NOT throwIf({changed}, {advice})"
    )


def own_settings(site: Site) -> str:
    return f"SETTINGS {sql.assignments(_settings(site))}"


def inner_name(stem: str, earliest_watermark: int) -> str:
    return f"{stem}_from_{earliest_watermark}"


def as_committed(site: Site, inner: str, more_arguments: str = "") -> str:
    return f"{site.table(inner)}({_PARAMETER} = {books.watermark(site)}{more_arguments})"


def shown_values(site: Site, table: Table) -> dict[str, str]:
    return {column.name: values.shown(site, column, SOURCE) for column in table.definition.columns}


def beside(theirs: dict[str, str], ours: dict[str, str]) -> dict[str, str]:
    """MySQL's columns keep their names, and ours get an underscore more where they must."""
    both = dict(theirs)
    for name, value in ours.items():
        while name in both:
            name += "_"
        both[name] = value
    return both


def listed(columns: dict[str, str]) -> str:
    return ", ".join(f"{value} AS {sql.name(name)}" for name, value in columns.items())


def _settings(site: Site) -> dict[str, object]:
    return site.known(READER_SETTINGS) | (
        {"select_sequential_consistency": 1} if site.cloud else {}
    )


def is_passing(error: str) -> bool:
    """Whether a query failed only because a view moved on under it."""
    shard = r"(Received from \S+ (DB::Exception: )?)?"
    return bool(
        re.match(
            rf"{shard}({RETRY}|Unknown table (function|expression identifier) \S+_from_\d+)", error
        )
    )
