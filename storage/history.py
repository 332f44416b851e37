"""Keeps every change of a live table, in a table that takes part in its commits.

The row with version 0 is no change: its time says how far back the history reaches. Earlier states
are worked out backwards from the current rows, so a copy adds nothing here.
"""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from changes.catalog import Table
from changes.errors import TableFault
from changes.messages import FLAGS, ROW, SIGN, VERSION, Flag
from changes.stamps import COMMITTED, TRANSACTION
from storage import sql, stored_table
from storage.arrangement import SLOT
from storage.engine import Engine, rows
from storage.rollups import PLACE

OPERATION = "_operation"
OWN_COLUMNS = {
    PLACE: "UInt64",
    OPERATION: "LowCardinality(String)",
    COMMITTED: "DateTime64(6, 'UTC')",
    TRANSACTION: "String",
}

_FEEDS = "feeds"


class Fed(NamedTuple):
    """How far a table's changes were passed on. Each is a version and a place."""

    done: tuple[int, int] = (0, -1)
    begun: tuple[int, int] = (0, -1)
    turn: int = 0


def name_of(table: Table) -> str:
    return f"{table.stored}_history"


def create(engine: Engine, table: Table) -> None:
    site = engine.site
    if site.shards > 1:
        raise TableFault(
            "its history would span shards, which commit one after another. Use one shard"
        )
    columns = stored_table.declarations(site, table, table.definition.columns)
    columns += [f"{ROW} UInt64"] * table.definition.keyless + [stored_table.STAGED_COLUMNS]
    columns += [f"{name} {type_name}" for name, type_name in OWN_COLUMNS.items()]
    columns.append(f"INDEX _time {COMMITTED} TYPE minmax GRANULARITY 1")
    layout = f"PARTITION BY {SLOT} ORDER BY ({VERSION}, {PLACE})"
    engine.run(site.create_table(site.table(name_of(table)), ", ".join(columns), layout, COMMITTED))
    marks = "done UInt64, done_place Int64, begun UInt64, begun_place Int64, turn UInt64"
    feeds = site.book(_FEEDS)
    engine.run(site.create_table(feeds, f"stored String, {marks}", "ORDER BY stored", "turn", True))


def begin(engine: Engine, table: Table, moment: float) -> None:
    _reach_back_to(engine, table, round(moment * 1e6))


def append(
    engine: Engine, table: Table, journal: pa.Table, stamps: pa.Table | None, slot: int
) -> None:
    """`stamps` has the time and the transaction of each version."""
    site, definition = engine.site, table.definition
    if stamps is None or (found := pc.index_in(journal[VERSION], stamps[VERSION])).null_count:
        raise TableFault("a change came without its commit time")
    stamps = stamps.take(found)
    paired = pc.not_equal(pc.bit_wise_and(journal[FLAGS], Flag.PAIRED.value), 0)
    alone = pc.if_else(pc.greater(journal[SIGN], 0), "insert", "delete")
    given = (
        stored_table.as_stored(site, definition, journal)
        .append_column(OPERATION, pc.if_else(paired, "update", alone))
        .append_column(COMMITTED, stamps[COMMITTED])
        .append_column(TRANSACTION, stamps[TRANSACTION])
    )
    names, target = [*stored_table.row_names(definition), *OWN_COLUMNS], site.table(name_of(table))
    engine.write(
        target,
        f"INSERT INTO {target} ({', '.join(names)}, {SLOT})"
        f" SELECT *, {slot} FROM {stored_table.typed(engine, table, given, names)}",
        given,
    )


def expired_up_to(engine: Engine, table: Table) -> int:
    """The last version that may go; 0 until a tenth more than the period has gathered."""
    changes = f"FROM {engine.site.table(name_of(table))} WHERE {VERSION} > 0"
    age = f"toUnixTimestamp64Micro(now64(6)) - toUnixTimestamp64Micro({COMMITTED})"
    period = table.settings.history_days * 86_400e6
    oldest = rows(engine, f"SELECT {age} {changes} ORDER BY {VERSION} LIMIT 1")
    if not oldest or oldest[0][0] < 1.1 * period:
        return 0
    [(first_kept, last)] = rows(
        engine, f"SELECT minIf({VERSION}, {age} <= {period}), max({VERSION}) {changes}"
    )
    return int(first_kept - 1 if first_kept else last)


def give_up(engine: Engine, table: Table, version: int) -> None:
    """Stop claiming to have the changes up to this one."""
    [(moment,)] = rows(
        engine,
        f"SELECT toUnixTimestamp64Micro(max({COMMITTED}))"
        f" FROM {engine.site.table(name_of(table))} WHERE {VERSION} <= {version}",
    )
    _reach_back_to(engine, table, moment)


def read_fed(engine: Engine, table: Table) -> Fed:
    found = rows(
        engine,
        f"SELECT * EXCEPT stored FROM {engine.site.book(_FEEDS)} FINAL"
        f" WHERE stored = {sql.text(table.stored)}",
    )
    return Fed(found[0][:2], found[0][2:4], found[0][4]) if found else Fed()


def write_fed(engine: Engine, table: Table, fed: Fed) -> None:
    feeds = engine.site.book(_FEEDS)
    numbers = ", ".join(map(str, (*fed.done, *fed.begun, fed.turn)))
    engine.write(feeds, f"INSERT INTO {feeds} SELECT {sql.text(table.stored)}, {numbers}")


def _reach_back_to(engine: Engine, table: Table, microseconds: int) -> None:
    target = engine.site.table(name_of(table))
    engine.write(
        target,
        f"INSERT INTO {target} ({OPERATION}, {COMMITTED})"
        f" SELECT 'reset', fromUnixTimestamp64Micro(toInt64({microseconds}), 'UTC')",
    )
