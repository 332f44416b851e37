"""Makes the stored tables match the holdings: it adds before a commit, and removes after."""

import re
from collections import defaultdict
from functools import partial

from changes.catalog import State, Table
from changes.errors import Fatal, TableFault
from changes.messages import ROW, SIGN, VERSION
from storage import arrangement, family, history, sql, stored_table
from storage.engine import Engine, Rejected, tuples
from storage.holdings import Holdings
from storage.slots import Slots

_OURS = {ROW, SIGN, VERSION, arrangement.SLOT, arrangement.HASH, *history.OWN_COLUMNS}
_NUMBER = re.compile(r"_(\d+)(_history|_rollup\d+)?$")


def extend(engine: Engine, before: Holdings, after: Holdings, as_of: float) -> dict[str, str]:
    """Returns the tables that ClickHouse will not have, with the reasons."""
    rejected = {}
    for stored, table in after.tables.items():
        old = before.tables.get(stored)
        try:
            if old is None:
                family.create(engine, table)
            elif old.definition is not table.definition:
                for name in family.with_its_columns(table):
                    stored_table.grow(engine, name, old, table)
            if table.state is not State.COPYING and (old is None or old.state is State.COPYING):
                # A copy is whole from when it went live, and a new table from its statement.
                family.go_live(engine, table, table.since if old or not as_of else as_of)
        except (Rejected, TableFault) as error:
            rejected[stored] = reason(table, "definition", error)
            for name in family.names(table) if old is None else ():
                engine.run(engine.site.drop_table(engine.site.table(name), name_may_recur=True))
    return rejected


def reason(table: Table, what: str, error: BaseException) -> str:
    """Why a table is held, with its columns under MySQL's names."""
    if isinstance(error, TableFault):
        return str(error)
    columns = table.definition.by_stored
    said = re.sub(r"\w+", lambda w: columns[w[0]].name if w[0] in columns else w[0], str(error))
    said = re.split(r": while executing | while processing: | In scope |, required columns", said)[
        0
    ]
    hint = ". Check its settings in the config" if any(table.settings.expressions) else ""
    return f"ClickHouse rejects its {what}: {said:.500}{hint}"


def retire(engine: Engine, slots: Slots, before: Holdings, after: Holdings) -> None:
    for stored, old in before.tables.items():
        table = after.tables.get(stored)
        if table is None:
            for name in family.names(old):
                slots.retire(name)
        elif old.definition is not table.definition and (gone := _columns(old) - _columns(table)):
            for name in family.with_its_columns(table):
                slots.later(partial(stored_table.drop_columns, engine, name, gone))


def remove_strays(engine: Engine, holdings: Holdings) -> None:
    """What a run added and did not commit, or committed and did not get to remove."""
    in_data = f"database = {sql.text(engine.site.data)}"
    found = defaultdict(set)
    owners = family.owners(holdings.tables.values())
    for answer in engine.everywhere(
        f"SELECT table, name FROM system.columns WHERE {in_data}"
        f" AND table IN (SELECT name FROM system.tables WHERE {in_data} AND engine != 'View')",
    ):
        present = [(stored.decode(), column.decode()) for stored, column in tuples(answer)]
        if missing := owners.keys() - {stored for stored, _ in present}:
            raise Fatal(
                f"The stored table {engine.site.table(min(missing))} is gone, so the store is"
                " no longer whole. Restore it from a backup, or sync into a new target."
            )
        for stored, column in present:
            found[stored].add(column)
    newest = max((table.number for table in holdings.catalog.tables.values()), default=0)
    for stored, columns in found.items():
        if stored not in owners:
            number = _NUMBER.search(stored)
            may_recur = number is not None and int(number[1]) > newest
            engine.run(engine.site.drop_table(engine.site.table(stored), may_recur))
        elif stored in family.with_its_columns(owners[stored]):
            stored_table.drop_columns(engine, stored, columns - _columns(owners[stored]))


def _columns(table: Table) -> set[str]:
    return {*arrangement.column_names(table.definition.columns), *_OURS}
