"""From a commit in MySQL to the first answer that has its row."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.checks import expect_same_rows
from benchmarks.load import TRANSACTIONS_A_SECOND, pace, steady_load
from benchmarks.ours import RunningSync
from benchmarks.peers.replicator import RunningReplicator
from benchmarks.results import Sample, noting_failure
from benchmarks.source import Source, fresh_source
from benchmarks.trial import Trial
from benchmarks.workloads import ORDERS
from changes.errors import Fatal

_SECONDS = 12
_WARM_UP_TRANSACTIONS = 2 * TRANSACTIONS_A_SECOND
_PAUSE_SECONDS = 0.02
_PATIENCE_SECONDS = 120


def commit_to_visible(trial: Trial) -> Iterator[Sample]:
    kinds: dict[str, type[RunningSync | RunningReplicator]] = {"binhouse": RunningSync}
    if trial.with_peers:
        kinds["mysql_ch_replicator"] = RunningReplicator
    for _ in range(trial.rounds):
        for name, kind in kinds.items():
            with fresh_source(trial.server) as source, tempfile.TemporaryDirectory() as folder:
                ORDERS.create(source)
                with noting_failure(sample := trial.sample(name)), kind(source, Path(folder)) as to:
                    sample.figures = _measure(source, to, max(1, _SECONDS * trial.scale))
            yield sample


def _measure(
    source: Source, mirror: RunningSync | RunningReplicator, seconds: float
) -> dict[str, float]:
    mirror.wait_for_mark("orders")
    source.run(ORDERS.insert_one("orders", 0))
    source.mark()
    mirror.wait_for_mark("orders")
    source.settle()
    wanted = _WARM_UP_TRANSACTIONS + round(seconds * TRANSACTIONS_A_SECOND)
    deadline = time.perf_counter() + seconds + _PATIENCE_SECONDS
    visible_at: list[float] = []
    # The load goes on until the last row that counts has been seen.
    with steady_load(source, lambda n: ORDERS.insert_one("orders", n + 1)) as committed_at:
        while len(visible_at) < wanted:
            time.sleep(_PAUSE_SECONDS)
            seen = int(mirror.query(f"SELECT max(id) FROM {source.database}.orders"))
            now = time.perf_counter()
            visible_at += [now] * (seen - len(visible_at))
            if now > deadline:
                raise Fatal(f"did not keep up: it shows {seen} of {len(committed_at)} rows")
    mirror.wait_for_mark("orders")
    expect_same_rows(source, "orders", mirror.query)
    delays = np.subtract(visible_at[:wanted], committed_at[:wanted])[_WARM_UP_TRANSACTIONS:]
    p50, p99 = np.percentile(delays, [50, 99])
    return {"p50_seconds": float(p50), "p99_seconds": float(p99), "pace": pace(committed_at)}
