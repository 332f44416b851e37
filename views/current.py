"""The statements that make a table's views.

A reader's view passes the watermark to an inner one. With a single view, ClickHouse would pin the
table's parts before it read the watermark, and miss the rows of a commit in between.
"""

import re

from changes.catalog import Table
from changes.messages import SIGN, VERSION
from changes.schema import Column, Kind
from storage import sql
from storage.books import WATERMARK
from storage.stored_table import SLOT, table_name

VERSIONS = "binhouse_versions"
"""The database of the views that show every stored version."""
RETRY = "binhouse: snapshot too old, retry the query"

# A reader's own settings must not change what FINAL means. Under readonly = 1 a view's SETTINGS
# are ignored, so they are also checked.
_SETTINGS = {
    "do_not_merge_across_partitions_select_final": 0,
    "apply_prewhere_after_final": 0,
    "use_skip_indexes_if_final_exact_mode": 1,
}
_SOURCE = "_binhouse_rows"
_PARAMETER = "_binhouse_watermark"


def inner_view(table: Table, name: str, earliest_watermark: int) -> str:
    watermark = f"{{{_PARAMETER}:UInt64}}"
    retry = sql.text(RETRY)
    changed = " OR ".join(f"getSetting('{name}') != {value}" for name, value in _SETTINGS.items())
    advice = sql.text(f"binhouse: this view needs the settings {sql.assignments(_SETTINGS)}")
    return (
        f"CREATE OR REPLACE VIEW {sql.name(sql.DATA, name)} AS"
        f" SELECT {', '.join(column.stored for column in table.definition.columns)}"
        f" FROM {table_name(table.stored)} FINAL"
        f" PREWHERE {VERSION} <= {watermark}"
        f" OR throwIf({SLOT} = 0 AND {VERSION} > {watermark}, {retry})"
        f" WHERE {SIGN} > 0 AND NOT throwIf({watermark} < {earliest_watermark}, {retry})"
        f" AND NOT throwIf({changed}, {advice})"
        f" SETTINGS {sql.assignments(_SETTINGS)}"
    )


def current_view(table: Table, inner: str) -> str:
    """The text that follows a view's name."""
    columns = table.definition.columns
    declared = ", ".join(f"{sql.name(column.name)} {_shown_type(column)}" for column in columns)
    return (
        f"({declared}) AS SELECT {', '.join(_shown(column) for column in columns)}"
        f" FROM {sql.name(sql.DATA, inner)}({_PARAMETER} = {WATERMARK}) AS {_SOURCE}"
    )


def versions_view(table: Table) -> str:
    columns = table.definition.columns
    taken = {column.name for column in columns}
    ours = {column.exact: f"{column.name}_exact" for column in columns if column.exact}
    listed = [_shown(column) for column in columns]
    for stored, name in (ours | {SIGN: SIGN, VERSION: VERSION}).items():
        while name in taken:
            name += "_"
        taken.add(name)
        listed.append(f"{_SOURCE}.{stored} AS {sql.name(name)}")
    return f"AS SELECT {', '.join(listed)} FROM {table_name(table.stored)} AS {_SOURCE}"


def _shown(column: Column) -> str:
    value = f"{_SOURCE}.{column.stored}"
    if column.kind is Kind.TIME:
        value = f"CAST(toDecimal128({value}, 6) / 1000000 AS {_shown_type(column)})"
    elif column.kind is Kind.VECTOR:
        value = f"reinterpret(ifNull({value}, ''), 'Array(Float32)')"
    return f"{value} AS {sql.name(column.name)}"


def _shown_type(column: Column) -> str:
    if column.kind is Kind.TIME:
        return sql.with_null(column, f"Time64({column.scale})")
    # An array cannot be NULL in ClickHouse, and a vector cannot be empty in MySQL.
    return "Array(Float32)" if column.kind is Kind.VECTOR else sql.stored_type(column)


def is_passing(error: str) -> bool:
    """Whether a query failed only because a view moved on under it."""
    return error.startswith(RETRY) or bool(
        re.search(r"^Unknown table function \S+_from_\d+", error)
    )
