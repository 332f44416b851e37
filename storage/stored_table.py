"""Makes, changes and fills one stored table."""

from collections.abc import Collection

import pyarrow as pa

from changes.catalog import Table
from changes.messages import ROW, SIGN, VERSION
from changes.schema import Column, Definition
from storage import sql
from storage.engine import Engine
from storage.site import Site

SLOT = "_slot"
"""The partition: 0 once folded, else that of the row's commit. See `storage.store`."""
HASH = "_hash"
"""Keyless tables only: finds the rows that equal a given one."""


def create(engine: Engine, table: Table) -> None:
    site, definition = engine.site, table.definition
    columns = [text for column in definition.columns for text in _declarations(site, column)]
    if definition.keyless:
        columns += [f"{HASH} UInt64 DEFAULT {row_hash(site, definition)}", f"{ROW} UInt64"]
    columns += [f"{SIGN} Int8", f"{VERSION} UInt64", f"{SLOT} UInt16"]
    layout = f"PARTITION BY {SLOT} ORDER BY ({', '.join(sorting_key(definition))})"
    engine.run(site.create_table(site.table(table.stored), ", ".join(columns), layout, VERSION))


def sorting_key(definition: Definition) -> list[str]:
    if definition.keyless:
        return [HASH, ROW]
    return column_names([definition.by_stored[stored] for stored in definition.key])


def column_names(columns: Collection[Column]) -> list[str]:
    """Each column, followed by the one that keeps what it cannot hold."""
    return [name for column in columns for name in (column.stored, column.exact) if name]


def row_hash(site: Site, definition: Definition) -> str:
    parts = (
        f"ifNull(sipHash64(CAST({stored} AS {site.stored_type(definition.by_stored[stored])})), 0)"
        for stored in definition.key
    )
    return f"sipHash64({', '.join(parts)})"


def grow(engine: Engine, old: Table, new: Table) -> None:
    """Add and widen columns, which leaves what the old definition reads as it was."""
    site, steps = engine.site, []
    for column in new.definition.columns:
        before = old.definition.by_stored.get(column.stored)
        if before is None:
            steps += [f"ADD COLUMN {declared}" for declared in _declarations(site, column)]
        elif site.stored_type(before) != site.stored_type(column):
            steps += [f"MODIFY COLUMN {declared}" for declared in _declarations(site, column)]
    _alter(engine, new.stored, steps)


def drop_columns(engine: Engine, stored: str, names: Collection[str]) -> None:
    _alter(engine, stored, [f"DROP COLUMN IF EXISTS {sql.name(name)}" for name in names])


def insert(engine: Engine, table: Table, rows: pa.Table, slot: int) -> None:
    """Rows with no sign are copied ones. They get version 0, so any streamed change beats them."""
    definition = table.definition
    names = [*column_names(definition.columns), *[ROW] * definition.keyless, SIGN, VERSION]
    present = set(rows.column_names)
    fallbacks = {SIGN: "1", VERSION: "0"}
    values = [name if name in present else fallbacks.get(name, "''") for name in names]
    target = engine.site.table(table.stored)
    engine.write(
        target,
        f"INSERT INTO {target} ({', '.join(names)}, {SLOT})"
        f" SELECT {', '.join(values)}, {slot} FROM {engine.given}",
        as_stored(engine.site, definition, rows.select([n for n in names if n in present])),
        key=[ROW] if definition.keyless else definition.key,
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
        f" FROM {table} WHERE {SLOT} IN ({', '.join(map(str, slots))})",
    )


def drop_slots(engine: Engine, stored: str, slots: Collection[int]) -> None:
    table = engine.site.table(stored)
    steps = ", ".join(f"DROP PARTITION {slot}" for slot in slots)
    engine.write(table, f"ALTER TABLE {table} {steps}")


def _alter(engine: Engine, stored: str, steps: list[str]) -> None:
    if steps:
        # The parts are rewritten in the background, and converted as they are read until then.
        table = engine.site.table(stored)
        engine.write(table, f"ALTER TABLE {table} {', '.join(steps)} SETTINGS alter_sync = 0")


def _declarations(site: Site, column: Column) -> list[str]:
    value, exact = f"{column.stored} {site.stored_type(column)}", f"{column.exact} String"
    if column.backfill:
        value += f" DEFAULT {sql.stored_value(site.carrier(column), column.backfill)}"
        exact += f" DEFAULT {sql.hex_bytes(column.backfill.exact)}"
    return [value, exact] if column.exact else [value]
