"""The first copy of a table, against ClickHouse's own way to read one."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ours import Direct
from benchmarks.peers.mysql_function import copy_with_mysql_function
from benchmarks.results import Sample, noting_failure
from benchmarks.source import fresh_source
from benchmarks.stored import stored_table
from benchmarks.trial import Trial
from benchmarks.workloads import ORDERS

_ROWS = 2_000_000


def first_copy(trial: Trial) -> Iterator[Sample]:
    with fresh_source(trial.server) as source, tempfile.TemporaryDirectory() as folder:

        def newcomer() -> Direct:
            source.settle()
            return Direct(source, ORDERS, Path(tempfile.mkdtemp(dir=folder)))

        ORDERS.create(source)
        ORDERS.fill(source, 1)
        (first := newcomer()).catch_up()  # Compiles what it needs.
        like = stored_table(first.target, f"{source.database}.orders")
        start_up = newcomer().catch_up()
        source.run("TRUNCATE orders")
        rows = ORDERS.fill(source, round(_ROWS * trial.scale))
        source.mark()
        for _ in range(trial.rounds):
            with noting_failure(sample := trial.sample("binhouse")):
                ours = newcomer()
                sample.figures = {"count": rows, **ours.catch_up().without(start_up).figures()}
                sample.figures["start_up_seconds"] = start_up.seconds
                ours.check(rows)
            yield sample
            if trial.with_peers:
                with noting_failure(sample := trial.sample("mysql()")):
                    cost = copy_with_mysql_function(source, "orders", like, newcomer().folder)
                    sample.figures = {"count": rows, **cost.figures()}
                yield sample
