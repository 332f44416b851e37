"""Makes the stored tables match the holdings: it adds before a commit, and removes after."""

from collections import defaultdict
from functools import partial

from changes.catalog import Table
from changes.errors import Fatal
from changes.messages import ROW, SIGN, VERSION
from storage import sql, stored_table
from storage.engine import Engine, Rejected, tuples
from storage.holdings import Holdings
from storage.slots import Slots

_OURS = {ROW, SIGN, VERSION, stored_table.SLOT, stored_table.HASH}


def extend(engine: Engine, before: Holdings, after: Holdings) -> dict[str, str]:
    """Returns the tables that ClickHouse will not have, with the reasons."""
    rejected = {}
    for stored, table in after.tables.items():
        old = before.tables.get(stored)
        if old is None or old.definition is not table.definition:
            try:
                if old:
                    stored_table.grow(engine, old, table)
                else:
                    stored_table.create(engine, table)
            except Rejected as error:
                rejected[stored] = f"ClickHouse rejects its definition: {error!s:.500}"
    return rejected


def retire(engine: Engine, slots: Slots, before: Holdings, after: Holdings) -> None:
    for stored, old in before.tables.items():
        table = after.tables.get(stored)
        if table is None:
            slots.retire(stored)
        elif old.definition is not table.definition and (gone := _columns(old) - _columns(table)):
            slots.later(partial(stored_table.drop_columns, engine, stored, gone))


def remove_strays(engine: Engine, holdings: Holdings) -> None:
    """What a run added and did not commit, or committed and did not get to remove."""
    in_data = f"database = {sql.text(engine.site.data)}"
    found = defaultdict(set)
    for answer in engine.everywhere(
        f"SELECT table, name FROM system.columns WHERE {in_data}"
        f" AND table IN (SELECT name FROM system.tables WHERE {in_data} AND engine != 'View')",
    ):
        present = [(stored.decode(), column.decode()) for stored, column in tuples(answer)]
        if missing := holdings.tables.keys() - {stored for stored, _ in present}:
            raise Fatal(
                f"The stored table {engine.site.table(min(missing))} is gone, so the store is"
                " no longer whole. Restore it from a backup, or sync into a new target."
            )
        for stored, column in present:
            found[stored].add(column)
    for stored, columns in found.items():
        if stored not in holdings.tables:
            engine.run(engine.site.drop_table(engine.site.table(stored)))
        else:
            stored_table.drop_columns(engine, stored, columns - _columns(holdings.tables[stored]))


def _columns(table: Table) -> set[str]:
    return {*stored_table.column_names(table.definition.columns), *_OURS}
