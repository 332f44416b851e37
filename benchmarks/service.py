"""What binhouse costs when there is little to do: at rest, to start, and to print its help."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.checks import expect, expect_same_rows
from benchmarks.ours import Direct, RunningSync
from benchmarks.processes import BINHOUSE, cpu_seconds, run
from benchmarks.results import Sample, noting_failure
from benchmarks.source import Source, fresh_source
from benchmarks.trial import Trial
from benchmarks.workloads import ORDERS

_CALMING_SECONDS = 10
_IDLE_SECONDS = 20
_HELP_RUNS = 5


def at_rest(trial: Trial) -> Iterator[Sample]:
    with fresh_source(trial.server) as source, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ORDERS.create(source)
        (ours := Direct(source, ORDERS, folder)).catch_up()
        ORDERS.write_sample(source)
        ours.catch_up()
        for _ in range(trial.rounds):
            with noting_failure(sample := trial.sample("binhouse")):
                sample.figures = _start_and_idle(source, folder, trial.scale)
                sample.figures["help_seconds"] = median(_help() for _ in range(_HELP_RUNS))
            yield sample


def _start_and_idle(source: Source, folder: Path, scale: float) -> dict[str, float]:
    source.mark()
    source.settle()
    began_at = time.perf_counter()
    with RunningSync(source, folder) as sync:
        sync.wait_for_mark("orders")
        start = time.perf_counter() - began_at
        time.sleep(_CALMING_SECONDS * min(1, scale))
        pid, seconds = sync.child.process.pid, max(1, _IDLE_SECONDS * scale)
        size, cpu = _size(sync.store), cpu_seconds(pid)
        time.sleep(seconds)
        cpu, size = cpu_seconds(pid) - cpu, _size(sync.store) - size
        source.mark()  # A sync that has hung would be cheap too.
        sync.wait_for_mark("orders")
        expect_same_rows(source, "orders", sync.query)
    return {"start_seconds": start, "idle_cores": cpu / seconds, "idle_growth_bytes": size}


def _help() -> float:
    cost = run([*BINHOUSE, "--help"], Path.cwd())
    expect("the first word of --help", cost.output.split()[:1], ["Usage:"])
    return cost.seconds


def _size(store: Path) -> int:
    size = 0
    for folder, _, files in os.walk(store):
        for file in files:
            with suppress(FileNotFoundError):  # A merge has just removed it.
                size += Path(folder, file).lstat().st_size
    return size
