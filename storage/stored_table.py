"""The statements that make, change and fill one stored table."""

from collections.abc import Collection

import pyarrow as pa

from changes.catalog import Table
from changes.messages import ROW, SIGN, VERSION
from changes.schema import Column, Definition, Kind
from storage import sql

SLOT = "_slot"
"""The partition: 0 once folded, else that of the row's commit. See `storage.store`."""
HASH = "_hash"
"""Keyless tables only: finds the rows that equal a given one."""

DURABLE = {
    "fsync_after_insert": 1,
    "fsync_part_directory": 1,
    # A merge's sources are deleted at once, so what it wrote must be on disk too.
    "min_rows_to_fsync_after_merge": 1,
    "min_compressed_bytes_to_fsync_after_merge": 1,
    # Neither pays for itself on parts that are about to be merged.
    "auto_statistics_types": "",
    "enable_adaptive_codec_selection": 0,
    "min_level_for_wide_part": 1,
}


def table_name(stored: str) -> str:
    return sql.name(sql.DATA, stored)


def create(table: Table) -> str:
    definition = table.definition
    columns = [declared for column in definition.columns for declared in _declarations(column)]
    if definition.keyless:
        columns += [f"{HASH} UInt64 DEFAULT {row_hash(definition)}", f"{ROW} UInt64"]
    columns += [f"{SIGN} Int8", f"{VERSION} UInt64", f"{SLOT} UInt16"]
    return (
        f"CREATE TABLE {table_name(table.stored)} ({', '.join(columns)})"
        f" ENGINE = ReplacingMergeTree({VERSION}) PARTITION BY {SLOT}"
        f" ORDER BY ({', '.join(sorting_key(definition))}) SETTINGS {sql.assignments(DURABLE)}"
    )


def sorting_key(definition: Definition) -> list[str]:
    if definition.keyless:
        return [HASH, ROW]
    return column_names([definition.by_stored[stored] for stored in definition.key])


def column_names(columns: Collection[Column]) -> list[str]:
    """Each column, followed by the one that keeps what it cannot hold."""
    return [name for column in columns for name in (column.stored, column.exact) if name]


def row_hash(definition: Definition) -> str:
    parts = (
        f"ifNull(sipHash64(CAST({stored} AS {sql.stored_type(definition.by_stored[stored])})), 0)"
        for stored in definition.key
    )
    return f"sipHash64({', '.join(parts)})"


def grow(old: Table, new: Table) -> str | None:
    """Add and widen columns, which leaves what the old definition reads as it was."""
    steps = []
    for column in new.definition.columns:
        before = old.definition.by_stored.get(column.stored)
        if before is None:
            steps += [f"ADD COLUMN {declared}" for declared in _declarations(column)]
        elif sql.stored_type(before) != sql.stored_type(column):
            steps += [f"MODIFY COLUMN {declared}" for declared in _declarations(column)]
    return _alter(new.stored, steps)


def drop_columns(stored: str, names: Collection[str]) -> str | None:
    return _alter(stored, [f"DROP COLUMN IF EXISTS {sql.name(name)}" for name in names])


def insert(table: Table, rows: pa.Table, slot: int, given: str) -> tuple[str, pa.Table]:
    """Rows with no sign are copied ones. They get version 0, so any streamed change beats them."""
    definition = table.definition
    names = [*column_names(definition.columns), *[ROW] * definition.keyless, SIGN, VERSION]
    present = set(rows.column_names)
    fallbacks = {SIGN: "1", VERSION: "0"}
    values = [name if name in present else fallbacks.get(name, "''") for name in names]
    statement = (
        f"INSERT INTO {table_name(table.stored)} ({', '.join(names)}, {SLOT})"
        f" SELECT {', '.join(values)}, {slot} FROM {given}"
    )
    return statement, as_stored(definition, rows.select([n for n in names if n in present]))


def as_stored(definition: Definition, rows: pa.Table) -> pa.Table:
    for column in definition.columns:
        if column.kind is Kind.TIME and (index := rows.schema.get_field_index(column.stored)) >= 0:
            rows = rows.set_column(index, column.stored, rows[index].cast(pa.int64()))
    return rows


def fold(stored: str, slots: Collection[int]) -> str:
    return (
        f"INSERT INTO {table_name(stored)} (* EXCEPT {SLOT}) SELECT * EXCEPT {SLOT}"
        f" FROM {table_name(stored)} WHERE {SLOT} IN ({', '.join(map(str, slots))})"
    )


def drop_slots(stored: str, slots: Collection[int]) -> str:
    steps = ", ".join(f"DROP PARTITION {slot}" for slot in slots)
    return f"ALTER TABLE {table_name(stored)} {steps}"


def _alter(stored: str, steps: list[str]) -> str | None:
    # The parts are rewritten in the background, and converted as they are read until then.
    statement = f"ALTER TABLE {table_name(stored)} {', '.join(steps)} SETTINGS alter_sync = 0"
    return statement if steps else None


def _declarations(column: Column) -> list[str]:
    value, exact = f"{column.stored} {sql.stored_type(column)}", f"{column.exact} String"
    if column.backfill:
        value += f" DEFAULT {sql.stored_value(column, column.backfill)}"
        exact += f" DEFAULT {sql.hex_bytes(column.backfill.exact)}"
    return [value, exact] if column.exact else [value]
