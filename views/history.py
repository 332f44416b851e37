"""The views of a table's history: its changes, the table at a moment, and periods of validity."""

import re
from collections.abc import Sequence

from changes.catalog import Table
from changes.messages import ROW, SIGN, VERSION
from changes.schema import Name
from changes.stamps import COMMITTED, TRANSACTION
from storage import history, sql
from storage.arrangement import column_names, row_key
from storage.history import OPERATION
from storage.rollups import PLACE
from storage.site import Site
from views import current, shared
from views.current import SOURCE, WATERMARK, Text

MARKS = {
    SIGN: "Int8",
    VERSION: "UInt64",
    **{name: history.OWN_COLUMNS[name] for name in (OPERATION, COMMITTED, TRANSACTION)},
}
"""What each change has, after the table's own columns."""

_TIME = history.OWN_COLUMNS[COMMITTED]
_MOMENT = f"{{at:{_TIME}}}"


def changes(site: Site, tables: Sequence[Table], earliest_watermark: int) -> Text:
    [table] = tables
    listed = shown(site, table, {name: f"{SOURCE}.{name}" for name in MARKS})
    rows = f"SELECT {listed} FROM ({_log(site, table, earliest_watermark)}) AS {SOURCE}"
    return _as_committed(site, f"{table.stored}_changes", earliest_watermark, rows)


def as_of_name(site: Site, table: Table) -> Name:
    """ClickHouse cannot call a view whose name has a dot."""
    parts = (re.sub("[%.:]", lambda mark: f"%{ord(mark[0]):X}", part) for part in table.name)
    return Name(site.history, ":".join([*parts, "as_of"]))


def as_of(site: Site, tables: Sequence[Table], earliest_watermark: int) -> Text:
    """Undoes the first transaction after the moment, and all that follow it in the binlog."""
    [table] = tables
    log, key, stored = _log(site, table, earliest_watermark), _key(table), _stored(table)
    first = f"(SELECT minOrNull({VERSION}) FROM ({log}) WHERE {COMMITTED} > {_MOMENT} AND {SIGN})"
    undone = f"({log}) WHERE {VERSION} >= {first}"
    early = sql.text(
        "binhouse: the history does not reach back that far. It begins with its row whose"
        f" {OPERATION} is 'reset'"
    )
    rows = (
        f"SELECT {shown(site, table, {})} FROM ("
        f"SELECT {stored} FROM ({_current(site, table, earliest_watermark)})"
        f" WHERE ({key}) NOT IN (SELECT {key} FROM {undone}) UNION ALL SELECT {stored}"
        f" FROM (SELECT * FROM {undone} ORDER BY {VERSION}, {PLACE} LIMIT 1 BY {key})"
        f" WHERE {SIGN} < 0 UNION ALL SELECT {stored} FROM ({log})"
        f" WHERE {VERSION} = 0 AND throwIf({VERSION} = 0 AND {_MOMENT} < {COMMITTED}, {early})"
        f") AS {SOURCE}"
    )
    stem = f"{table.stored}_as_of"
    return _as_committed(site, stem, earliest_watermark, rows, f", at = {_MOMENT}")


def periods(site: Site, tables: Sequence[Table], earliest_watermark: int) -> Text:
    """Each state of a row ends in an old image, or is current. The change before began it."""
    [table] = tables
    log, stored = _log(site, table, earliest_watermark), _stored(table)
    reach = f"(SELECT max({COMMITTED}) FROM ({log}) WHERE {VERSION} = 0)"
    steps = (
        f"SELECT {stored}, {SIGN} AS _way, {VERSION} AS _turn, {PLACE} AS _half,"
        f" toNullable({COMMITTED}) AS _until FROM ({log}) WHERE {VERSION} > 0"
        f" UNION ALL SELECT {stored}, toInt8(-1), bitNot(toUInt64(0)), toUInt64(0), NULL"
        f" FROM ({_current(site, table, earliest_watermark)})"
    )
    spans = (
        f"SELECT *, lagInFrame(_until) OVER (PARTITION BY {_key(table)} ORDER BY _turn, _half"
        f" ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS _since FROM ({steps})"
    )
    since, until = f"{SOURCE}._since", f"{SOURCE}._until"
    ours = {"_valid_from": f"if({since} >= {reach}, {since}, NULL)", "_valid_to": until}
    rows = (
        f"SELECT {shown(site, table, ours)} FROM ({spans}) AS {SOURCE} WHERE {SOURCE}._way < 0"
        f" AND ifNull({until} >= {reach}, 1) AND ifNull({since} != {until}, 1)"
    )
    return _as_committed(site, f"{table.stored}_periods", earliest_watermark, rows)


def feed(site: Site, tables: Sequence[Table], _earliest_watermark: int) -> Text:
    [table] = tables
    types = {c.name: shared.shown_type(site, table, c) for c in table.definition.columns}
    columns = current.beside(types, MARKS).items()
    return Text(", ".join(f"{sql.name(name)} {each}" for name, each in columns), {}, is_sink=True)


def shown(site: Site, table: Table, ours: dict[str, str]) -> str:
    return current.listed(current.beside(current.shown_values(site, table), ours))


def _stored(table: Table) -> str:
    return ", ".join([*column_names(table.definition.columns), *[ROW] * table.definition.keyless])


def _key(table: Table) -> str:
    return ROW if table.definition.keyless else ", ".join(row_key(table.definition))


def _current(site: Site, table: Table, earliest_watermark: int) -> str:
    return current.committed_rows(site, table.stored, [_stored(table)], earliest_watermark)


def _log(site: Site, table: Table, earliest_watermark: int) -> str:
    """No change replaces another, so it needs no guard against a late fold."""
    return (
        f"SELECT {_stored(table)}, {PLACE}, {', '.join(MARKS)}"
        f" FROM {site.table(history.name_of(table))} FINAL WHERE {VERSION} <= {WATERMARK}"
        f" AND {current.guards(site, earliest_watermark)} {current.own_settings(site)}"
    )


def _as_committed(site: Site, stem: str, earliest: int, rows: str, arguments: str = "") -> Text:
    name = current.inner_name(stem, earliest)
    outer = f"AS SELECT * FROM {current.as_committed(site, name, arguments)}"
    return Text(outer, {name: f"AS {rows}"})
