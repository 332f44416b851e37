"""Times a rollup against its GROUP BY on the view: python -m benchmarks.rollup_speed [ROWS]

The store is handed the messages of a copy and of some updates directly, so no MySQL is needed.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from changes.catalog import Catalog, State, Table
from changes.messages import FLAGS, SIGN, VERSION, Commit, Copied, Flag, Rows
from changes.schema import Column, Definition, Name
from changes.settings import Rollup, Settings
from storage.embedded import Embedded
from storage.store import Store
from views.keeper import ViewKeeper

_BATCH, _UPDATES, _COMMITS, _RUNS = 1_000_000, 1000, 10, 7
_ROLLUP = Rollup(
    "daily",
    ("toDate(created) AS day", "shop"),
    ("count() AS orders", "sum(total) AS revenue"),
)
_COLUMNS = (
    Column("id", "id_0", "bigint", False),
    Column("shop", "shop_1", "int", False),
    Column("created", "created_2", "datetime", False),
    Column("total", "total_3", "decimal", False, length=12, scale=2),
)
_ORDERS = Table(
    "orders_1",
    Name("shop", "orders"),
    Definition(_COLUMNS, ("id_0",), "PRIMARY", (), "", "innodb", len(_COLUMNS)),
    State.COPYING,
    settings=Settings(rollups=(_ROLLUP,)),
)
_QUERIES = {
    "view": f"SELECT {', '.join((*_ROLLUP.group_by, *_ROLLUP.values))} FROM shop.orders"
    " GROUP BY day, shop ORDER BY day, shop",
    "rollup": "SELECT * FROM binhouse_rollups.`shop.orders.daily` ORDER BY day, shop",
}


def _orders(ids: np.ndarray, count: int, extra: np.ndarray | int = 0) -> pa.Table:
    """A year of orders in ten shops."""
    moments = 1_735_689_600_000_000 + ids * 365 * 86_400 // count * 1_000_000
    totals = pa.array((ids * 7919 % 997 + extra).astype(np.int32))
    values = ids, ids * 31 % 101 % 10, moments, totals
    return pa.table(
        {c.stored: pa.array(v).cast(c.arrow_type) for c, v in zip(_COLUMNS, values, strict=True)}
    )


def _fill(store: Store, count: int) -> None:
    def commit(version: int) -> None:
        store.apply(Commit(version, "benchmark", {"at": version}, time.time()))
        store.flush()

    store.recover()
    store.apply(Catalog(1, {_ORDERS.stored: _ORDERS}))
    commit(1)
    for first in range(0, count, _BATCH):
        ids = np.arange(first, min(first + _BATCH, count))
        store.apply(Copied(_ORDERS.stored, _orders(ids, count)))
    store.apply(Catalog(2, {_ORDERS.stored: replace(_ORDERS, state=State.LIVE)}))
    commit(version := 2)
    for turn in range(_COMMITS):
        ids = np.repeat(np.arange(_UPDATES) * (count // _UPDATES) + turn, 2)
        is_new = np.tile([0, 1], _UPDATES)
        pairs = (
            _orders(ids, count, is_new)
            .append_column(SIGN, pa.array(2 * is_new - 1, pa.int8()))
            .append_column(VERSION, pa.array(version + 1 + np.arange(len(ids)), pa.uint64()))
            .append_column(FLAGS, pa.array([Flag.PAIRED.value] * len(ids), pa.uint8()))
        )
        store.apply(Rows({_ORDERS.stored: pairs}))
        commit(version := version + len(ids) + 1)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Embedded(Path(folder))) as engine:
        with closing(Store(engine, ViewKeeper(engine))) as store:
            _fill(store, count)
        while engine.select("SELECT count() FROM system.merges")[0][0].as_py():
            time.sleep(0.2)
        answers, medians = set(), {}
        for name, query in _QUERIES.items():
            times = []
            for _ in range(_RUNS):
                began_at, cpu = time.perf_counter(), time.process_time()
                answers.add(b"".join(engine.user_query(query, "CSV")))
                times.append((time.perf_counter() - began_at, time.process_time() - cpu))
            medians[name] = wall, cpu = [statistics.median(t) for t in zip(*times, strict=True)]
            print(f"{name}: {wall * 1000:.0f} ms (CPU {cpu * 1000:.0f} ms)")
    if len(answers) > 1:
        sys.exit("The rollup and the view gave different answers.")
    groups, ratio = answers.pop().count(b"\n"), medians["view"][0] / medians["rollup"][0]
    print(f"{count:,} rows in {groups:,} groups: the rollup is {ratio:.0f} times as fast")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000_000)
