"""Which tables a reader's view shows, and the one shape in which it shows several."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from changes.catalog import State, Table
from changes.schema import Column, Kind, Name
from storage import overrides, sql, values
from storage.site import Site

_WHOLE = {Kind.INTEGER, Kind.YEAR, Kind.BIT}
_MOST_DIGITS = 76


def by_view(shown: Collection[Table]) -> dict[Name, tuple[Table, ...]]:
    """A table that is held because its view's name is taken is shown under its own, if free."""
    claims = defaultdict(list)
    for table in sorted(shown, key=lambda t: (t.name != t.view, t.state != State.LIVE, t.name)):
        claims[table.view].append(table)
    views = {}
    for view, (first, *others) in claims.items():
        views[view] = [first]
        for table in others:
            if first.settings.origin_column and table.settings.origin_column:
                views[view].append(table)
            elif table.name not in claims:
                views[table.name] = [table]
    return {view: tuple(tables) for view, tables in views.items()}


def columns(site: Site, members: Sequence[Table], source: str) -> dict[str, tuple[str, list[str]]]:
    """By name, each column's type and its value in each member, whose rows are called `source`.

    Members may differ, as in a rolling migration. Columns are matched by name. One that a member
    lacks is NULL there, and one whose types differ gets a type that holds all values exactly.
    """
    owned = [{c.name.lower(): c for c in table.definition.columns} for table in members]
    found = {}
    for name in dict.fromkeys(name for own in owned for name in own):
        each = [own.get(name) for own in owned]
        present = [(t, c) for t, c in zip(members, each, strict=True) if c]
        types = {shown_type(site, table, column) for table, column in present}
        common = min(types)
        if len(types) > 1 or None in each:
            nullable = None in each or any(
                "Nullable(" in values.shown_type(site, c) for _, c in present
            )
            common = _holding_all(site, [column for _, column in present])
            common = f"Nullable({common})" if nullable else common
        found[present[0][1].name] = (
            common,
            [
                _converted(site, table, column, common, source)
                for table, column in zip(members, each, strict=True)
            ],
        )
    if origin := members[0].settings.origin_column:
        while any(origin.lower() in own for own in owned):
            origin += "_"
        names = [f"toLowCardinality({sql.text(str(table.name))})" for table in members]
        found[origin] = "LowCardinality(String)", names
    return found


def shown_type(site: Site, table: Table, column: Column) -> str:
    return overrides.of(table).get(column.stored) or values.shown_type(site, column)


def _converted(site: Site, table: Table, column: Column | None, common: str, source: str) -> str:
    if column is None:
        return f"CAST(NULL AS {common})"
    value = values.shown(site, column, source)
    if shown_type(site, table, column) == common:
        return value
    return f"CAST({overrides.as_in_mysql(table, column, value)} AS {common})"


def _holding_all(site: Site, columns: Sequence[Column]) -> str:
    """For unlike kinds that is text."""
    kinds, scale = {column.kind for column in columns}, max(column.scale for column in columns)
    if kinds <= _WHOLE:
        signed = any(str(column.arrow_type).startswith("int") for column in columns)
        bits = max(
            column.arrow_type.bit_width << (signed and str(column.arrow_type).startswith("u"))
            for column in columns
        )
        return f"{'' if signed else 'U'}Int{bits}"
    if kinds <= {*_WHOLE, Kind.DECIMAL}:
        digits = scale + max(c.length - c.scale if c.kind is Kind.DECIMAL else 20 for c in columns)
        return f"Decimal({digits}, {scale})" if digits <= _MOST_DIGITS else "String"
    if kinds == {Kind.FLOAT, Kind.DOUBLE}:
        return "Float64"
    one_kind = len(kinds) == 1 or kinds == {Kind.DATETIME, Kind.TIMESTAMP}
    if one_kind and kinds.isdisjoint({Kind.ENUM, Kind.SET, Kind.VECTOR}):
        return values.shown_type(site, replace(columns[0], nullable=False, scale=scale))
    return "String"
