"""A stored table together with those of its rollups and its history."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from changes.catalog import Table
from storage import history, rollups, stored_table
from storage.engine import Engine


def names(table: Table) -> list[str]:
    return [*with_its_columns(table), *(plan.stored for plan in rollups.plans(table))]


def owners(tables: Iterable[Table]) -> dict[str, Table]:
    return {name: table for table in tables for name in names(table)}


def with_its_columns(table: Table) -> list[str]:
    return [table.stored, *[history.name_of(table)] * bool(table.settings.history_days)]


def create(engine: Engine, table: Table) -> None:
    stored_table.create(engine, table)
    for plan in rollups.plans(table):
        rollups.create(engine, table, plan)
    if table.settings.history_days:
        history.create(engine, table)


def go_live(engine: Engine, table: Table, moment: float) -> None:
    """The stored rows are whole, and as of this moment. Changes are noted from here on."""
    for plan in rollups.plans(table):
        rollups.build(engine, table, plan)
    if table.settings.history_days:
        history.begin(engine, table, moment)


def note(
    engine: Engine, table: Table, journal: pa.Table, stamps: pa.Table | None, slots: dict[str, int]
) -> None:
    """`journal` has each old and new row, whole and in order."""
    journal = journal.append_column(
        rollups.PLACE, pa.array(np.arange(len(journal), dtype=np.uint64))
    )
    for plan in rollups.plans(table):
        rollups.update(engine, table, plan, journal, slots[plan.stored])
    if table.settings.history_days:
        history.append(engine, table, journal, stamps, slots[history.name_of(table)])
