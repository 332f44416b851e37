"""Time binhouse and its peers on the same backlogs, and check what each produced.

A contender is timed over a backlog and then with none, and the second time is subtracted, so
start-up counts for nobody. Rounds take the contenders in turn, so that a noisy spell on the
machine touches them all. Compare only figures from one run.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.contender import Contender
from benchmarks.ours import Direct, ThroughKafka
from benchmarks.peers import Debezium, MySQLFunction, Rivet
from benchmarks.workloads import WORKLOADS, Source, Workload
from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from changes.errors import Fatal
from tests.support.databases import fresh_database

OURS: dict[str, type[Contender]] = {"binhouse": Direct, "binhouse-kafka": ThroughKafka}
PEERS: dict[str, type[Contender]] = {
    "rivet": Rivet,
    "debezium": Debezium,
    "mysql-function": MySQLFunction,
}
CONTENDERS = OURS | PEERS

# ClickHouse's mysql() reads a TIMESTAMP as text in the server's zone.
MYSQLD = (*GTID_OPTIONS, "--innodb-buffer-pool-size=2G", "--default-time-zone=+00:00")
WARM_UP_SCALE = 0.001


class Timing(NamedTuple):
    whole: float
    start_up: float


class Result(NamedTuple):
    changes: int
    timings: dict[str, list[Timing]]


def race(
    server: MySQLServer, workload: Workload, names: list[str], scale: float, rounds: int
) -> Result:
    with fresh_database(server) as database, tempfile.TemporaryDirectory() as folder:
        source = Source(server, database)
        source.create_tables()
        # Each round has consumers of its own, so one backlog serves them all.
        entrants = [
            (name, CONTENDERS[name](source, Path(tempfile.mkdtemp(dir=folder))))
            for _ in range(rounds)
            for name in names
        ]
        if not workload.is_copy:
            for _, contender in entrants:
                contender.catch_up()
        result = Result(workload.write(source, scale), {name: [] for name in names})
        for name, contender in entrants:
            os.sync()  # Or this one would pay for what the last one left unwritten.
            result.timings[name].append(Timing(contender.catch_up(), contender.catch_up()))
            contender.check(result.changes)
            shutil.rmtree(contender.folder)
        return result


def report(workload: Workload, result: Result) -> Table:
    seconds = {
        name: [timing.whole - timing.start_up for timing in timings]
        for name, timings in result.timings.items()
    }
    # On a small backlog, noise in the start-up can be larger than the work.
    rates = {name: result.changes / median(s) for name, s in seconds.items() if median(s) > 0}
    peers = [name for name in rates if name in PEERS]

    table = Table("Contender", box=box.SIMPLE_HEAD, title=f"{result.changes:,} {workload.title}")
    for header in ("Per second", "Seconds", "Range", "Start-up", *(f"× {peer}" for peer in peers)):
        table.add_column(header, justify="right")
    table.add_column("Work done")
    for name, each in seconds.items():
        rate = rates.get(name)
        table.add_row(
            name,
            f"{rate:,.0f}" if rate else "too short",
            f"{median(each):.2f}",
            f"{min(each):.2f} to {max(each):.2f}",
            f"{median(timing.start_up for timing in result.timings[name]):.2f}",
            *(f"{rate / rates[peer]:.2f}" if rate else "" for peer in peers),
            CONTENDERS[name].work,
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--scale", type=float, default=1, help="share of the full size to run")
    parser.add_argument("--rounds", type=int, default=3, help="runs to take the median of")
    options = parser.parse_args()

    console = Console(width=None if sys.stdout.isatty() else 160, highlight=False)
    with MySQLServer(options=MYSQLD) as server:
        ((version,),) = server.rows("SELECT VERSION()")
        console.print(f"MySQL {version}, {os.cpu_count()} cores, median of {options.rounds}\n")
        for key in options.workloads:
            workload = WORKLOADS[key]
            names = [
                name
                for name, kind in CONTENDERS.items()
                if name in options.contenders
                and (kind.copies if workload.is_copy else kind.streams)
            ]
            if names:
                with console.status(f"Running {key}"):
                    # Installs the peers and compiles the kernels before anything is timed.
                    race(server, workload, names, WARM_UP_SCALE, rounds=1)
                    result = race(server, workload, names, options.scale, options.rounds)
                console.print(report(workload, result))


if __name__ == "__main__":
    try:
        main()
    except Fatal as error:
        sys.exit(str(error))
