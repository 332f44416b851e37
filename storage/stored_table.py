"""Makes, changes and fills one stored table."""

from collections.abc import Collection

import pyarrow as pa

from changes.catalog import Table
from changes.errors import TableFault
from changes.messages import ROW, SIGN, VERSION
from changes.schema import Column, Definition
from storage import arrangement, overrides, sql
from storage.arrangement import HASH, SLOT, column_names
from storage.engine import Engine
from storage.site import Site
from storage.superseded import without_superseded

STAGED_COLUMNS = f"{SIGN} Int8, {VERSION} UInt64, {SLOT} UInt16"
"""What a table needs in order to take part in commits."""
MOST_PARTITIONS = 2000

_GIVEN = "_binhouse_given"
_WIDE_PART_BYTES_A_COLUMN = 1 << 20
"""A wide part has files for each column, and each is synced to disk."""


def create(engine: Engine, table: Table) -> None:
    site, definition = engine.site, table.definition
    overrides.check(site, table)
    columns = declarations(site, table, definition.columns)
    if definition.keyless:
        columns += [f"{HASH} UInt64 DEFAULT {row_hash(site, definition)}", f"{ROW} UInt64"]
    columns += [STAGED_COLUMNS, *arrangement.indexes(site, table)]
    layout = arrangement.clauses(site, table)
    wide_from = {"min_bytes_for_wide_part": _WIDE_PART_BYTES_A_COLUMN * len(columns)}
    name, listed = site.table(table.stored), ", ".join(columns)
    engine.run(site.create_table(name, listed, layout, VERSION, settings=wide_from))


def declarations(site: Site, table: Table, columns: Collection[Column]) -> list[str]:
    types, codecs, found = overrides.of(table), arrangement.codecs(table), []
    for column in columns:
        value = f"{column.stored} {types.get(column.stored) or site.stored_type(column)}"
        exact = f"{column.exact} String"
        if column.backfill:
            value += f" DEFAULT {sql.stored_value(site.carrier(column), column.backfill)}"
            exact += f" DEFAULT {sql.hex_bytes(column.backfill.exact)}"
        found += [value + codecs.get(column.stored, ""), *[exact] * bool(column.exact)]
    return found


def row_hash(site: Site, definition: Definition) -> str:
    parts = (
        f"ifNull(sipHash64(CAST({stored} AS {site.stored_type(definition.by_stored[stored])})), 0)"
        for stored in definition.key
    )
    return f"sipHash64({', '.join(parts)})"


def grow(engine: Engine, stored: str, old: Table, new: Table) -> None:
    """Add and widen columns, which leaves what the old definition reads as it was."""
    site, steps = engine.site, []
    for column in new.definition.columns:
        before = old.definition.by_stored.get(column.stored)
        if before is None or site.stored_type(before) != site.stored_type(column):
            verb = "MODIFY" if before else "ADD"
            steps += [f"{verb} COLUMN {each}" for each in declarations(site, new, [column])]
    _alter(engine, stored, steps)


def drop_columns(engine: Engine, stored: str, names: Collection[str]) -> None:
    _alter(engine, stored, [f"DROP COLUMN IF EXISTS {sql.name(name)}" for name in names])


def row_names(definition: Definition) -> list[str]:
    return [*column_names(definition.columns), *[ROW] * definition.keyless, SIGN, VERSION]


def insert(engine: Engine, table: Table, given: pa.Table, slot: int) -> None:
    """Rows with no sign are copied ones. They get version 0, so any streamed change beats them."""
    site, definition = engine.site, table.definition
    names, present = row_names(definition), set(given.column_names)
    given = as_stored(site, definition, given.select([n for n in names if n in present]))
    if slot and not definition.keyless:
        key = [*arrangement.row_key(definition), *arrangement.placing_columns(table)]
        given = without_superseded(given, [name for name in key if name in present])
    if table.settings.partition_by:
        _check_partitions(engine, table, given)
    if table.settings.types:
        listed, source = "*", typed(engine, table, given, names)
    else:
        listed, source = ", ".join(_value(name, present, "") for name in names), engine.given
    target = site.table(table.stored)
    engine.write(
        target,
        f"INSERT INTO {target} ({', '.join(names)}, {SLOT}) SELECT {listed}, {slot} FROM {source}"
        f" SETTINGS optimize_on_insert = {int(not slot)}",
        given,
        key=[ROW] if definition.keyless else definition.key,
    )


def typed(engine: Engine, table: Table, given: pa.Table, names: Collection[str]) -> str:
    """A subquery for these columns of the given rows, in the types in which they are stored."""
    definition, types, present = table.definition, overrides.of(table), set(given.column_names)
    listed, checks = [], ["1"]
    for name in names:
        value, column = _value(name, present, f"{_GIVEN}."), definition.by_stored.get(name)
        if column:
            usual = engine.site.stored_type(column)
            value = f"CAST({value} AS {usual})"
            if wanted := types.get(name):
                value, is_exact = overrides.conversion(value, usual, wanted)
                if SIGN in present and name not in definition.key:
                    is_exact += f" OR {_GIVEN}.{SIGN} < 0"  # It may be a partial image's filler.
                message = sql.text(f"{wanted} cannot hold a value of {column.name} exactly")
                checks.append(f"NOT throwIf(NOT ({is_exact}), {message})")
        listed.append(f"{value} AS {name}")
    return (
        f"(SELECT {', '.join(listed)} FROM {engine.given} AS {_GIVEN} WHERE {' AND '.join(checks)})"
    )


def as_stored(site: Site, definition: Definition, rows: pa.Table) -> pa.Table:
    for column in definition.columns:
        carrier = site.carrier(column)
        if carrier is not column and (index := rows.schema.get_field_index(column.stored)) >= 0:
            rows = rows.set_column(index, column.stored, rows[index].cast(carrier.arrow_type))
    return rows


def fold(engine: Engine, stored: str, slots: Collection[int]) -> None:
    table = engine.site.table(stored)
    engine.write(
        table,
        f"INSERT INTO {table} (* EXCEPT {SLOT}) SELECT * EXCEPT {SLOT}"
        f" FROM {table} WHERE {SLOT} IN ({', '.join(map(str, slots))})"
        f" AND {engine.in_this_run} = 0",
    )


def drop_slots(engine: Engine, stored: str, slots: Collection[int]) -> None:
    """The next run gives these numbers to other rows, so neither this nor a fold may land in it."""
    table = engine.site.table(stored)
    steps = ", ".join(f"DROP PARTITION tuple({slot} + {engine.in_this_run})" for slot in slots)
    engine.write(table, f"ALTER TABLE {table} {steps}")


def _value(name: str, present: set[str], prefix: str) -> str:
    return prefix + name if name in present else {SIGN: "1", VERSION: "0"}.get(name, "''")


def _check_partitions(engine: Engine, table: Table, given: pa.Table) -> None:
    """A table with too many parts would make ClickHouse stop taking inserts."""
    site, placing = engine.site, arrangement.placing_columns(table)
    given = given.select([name for name in (*placing, SIGN) if name in given.column_names])
    counts = engine.select(
        f"SELECT count() FROM (SELECT toString({arrangement.own_partition(site, table)})"
        f" FROM {typed(engine, table, given, placing)} UNION DISTINCT"
        f" SELECT partition_id FROM system.parts WHERE active AND {site.parts_of(table.stored)})",
        given,
    )
    if max(counts[0].to_pylist()) > MOST_PARTITIONS:
        raise TableFault(
            f"partition_by gives it more than {MOST_PARTITIONS} partitions. Choose a coarser one"
        )


def _alter(engine: Engine, stored: str, steps: list[str]) -> None:
    if steps:
        # The parts are rewritten in the background, and converted as they are read until then.
        table = engine.site.table(stored)
        engine.write(table, f"ALTER TABLE {table} {', '.join(steps)} SETTINGS alter_sync = 0")
