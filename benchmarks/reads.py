"""Queries through a view, against plain FINAL on the table behind it, while sync writes to it."""

import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.checks import expect
from benchmarks.load import pace, steady_load
from benchmarks.ours import RunningSync
from benchmarks.results import Sample, noting_failure
from benchmarks.source import Source, fresh_source
from benchmarks.stored import stored_table
from benchmarks.trial import Trial
from benchmarks.workloads import ORDERS

_ROWS = 2_000_000
_SECONDS = 12
_WARM_UP_SECONDS = 2

# MySQL can run them too.
_QUERIES = {
    "scan": "SELECT count(*), floor(sum({amount}) * 100), sum({qty}) FROM {rows} {qty} < 1000",
    "lookup": "SELECT {qty}, {sku}, {email} FROM {rows} {id} = {key}",
}


def reads(trial: Trial) -> Iterator[Sample]:
    with fresh_source(trial.server) as source, tempfile.TemporaryDirectory() as folder:
        ORDERS.create(source)
        rows = ORDERS.fill(source, round(_ROWS * trial.scale))
        with RunningSync(source, Path(folder)) as sync:
            sync.wait_for_mark("orders")
            for _ in range(trial.rounds):
                with noting_failure(sample := trial.sample("binhouse")):
                    sample.figures = _measure(source, sync, rows, max(1, _SECONDS * trial.scale))
                yield sample


def _measure(source: Source, sync: RunningSync, rows: int, seconds: float) -> dict[str, float]:
    view = f"{source.database}.orders"
    stored = stored_table(str(sync.store), view)
    ways = {
        "view": {name: name for name in stored.columns} | {"rows": f"{view} WHERE"},
        "final": stored.columns | {"rows": f"{stored.name} FINAL WHERE _sign > 0 AND"},
    }
    queries = {"empty": "SELECT 1"} | {
        f"{kind}_{way}": sql.format(**names, key="{}")
        for kind, sql in _QUERIES.items()
        for way, names in ways.items()
    }
    keys, order = random.Random(1), random.Random(2)
    times = defaultdict(list)
    source.settle()
    update = f"UPDATE orders SET {ORDERS.update} WHERE id = {{}}"
    with steady_load(source, lambda _: update.format(keys.randrange(rows))) as committed_at:
        time.sleep(_WARM_UP_SECONDS)
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            for name in order.sample(list(queries), len(queries)):
                began_at = time.perf_counter()
                sync.query(queries[name].format(order.randrange(rows)))
                times[name].append(time.perf_counter() - began_at)
    sync.wait_for_mark("orders")
    for kind in _QUERIES:
        wanted = [str(value) for value in source.rows(queries[f"{kind}_view"].format(rows // 2))[0]]
        for way in ways:
            found = sync.query(queries[f"{kind}_{way}"].format(rows // 2)).split()
            expect(f"the {kind} by {way}", found, wanted)
    # What any query costs on its way in and out would bring each ratio nearer to 1.
    empty = median(times.pop("empty"))
    figures = {f"{name}_seconds": median(each) - empty for name, each in times.items()}
    return figures | {"empty_seconds": empty, "pace": pace(committed_at), "count": rows}
