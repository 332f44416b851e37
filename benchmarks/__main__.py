"""Time binhouse and its peers on one MySQL, check each result, and print Markdown tables.

docs/performance.md gives the method. Compare only figures from one machine.
"""

import argparse
import logging
import math
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.parts import GROUPS, OTHER_TRIALS, PARTS, PEERS, races
from benchmarks.peers import debezium, replicator, rivet
from benchmarks.race import hold, race
from benchmarks.report import report
from benchmarks.results import Results, Sample, noting_failure
from benchmarks.source import running_mysql
from benchmarks.trial import Trial
from binhouse.demo.mysql_server import MySQLServer
from changes.errors import Fatal

log = logging.getLogger("benchmarks")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, names = parser.add_argument, ", ".join([*PARTS, *GROUPS])
    add("parts", nargs="*", metavar="PART", help=f"{names}. By default all, or with --load none")
    add("--scale", type=float, default=1, help="share of the full size to run")
    add("--rounds", type=int, default=1, help="runs to take the median of")
    add("--alone", action="store_true", help="leave the peers out")
    add("--hold", action="store_true", help="write one backlog, print how to run it, and wait")
    add("--save", type=Path, metavar="FILE", help="write the results as JSON, after each trial")
    add("--load", type=Path, metavar="FILE", nargs="+", default=[], help="add saved results")
    add("--chart", type=Path, metavar="FILE", help="draw the backlogs' rates as SVG")
    options = parser.parse_args()
    chosen = [part for name in options.parts for part in GROUPS.get(name, [name])]
    if unknown := [part for part in chosen if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose from: {names}")
    if not (0 < options.scale < math.inf and options.rounds > 0):
        parser.error("--scale and --rounds must be above 0")
    if options.hold and (len(chosen) != 1 or chosen[0] in (*OTHER_TRIALS, "kafka", "http")):
        parser.error("--hold takes one part that reads a backlog into a folder")
    for file in options.save, options.chart:
        if file and not file.parent.is_dir():
            parser.error(f"there is no folder {file.parent}")
    options.parts = chosen or ([] if options.load else PARTS)
    return options


def _setting(server: MySQLServer) -> str:
    [(mysql,)] = server.rows("SELECT VERSION()")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB."
        f" MySQL {mysql}, Python {platform.python_version()}, ClickHouse {version('chdb-core')},"
        f" rivet {rivet.VERSION}, Debezium {debezium.VERSION},"
        f" mysql_ch_replicator {replicator.VERSION}."
    )


def _measure(server: MySQLServer, options: argparse.Namespace, results: Results) -> None:
    planned = races(options.parts, with_peers=not (options.alone or options.hold))
    if options.hold:
        name, last = planned.popitem()
        hold(Trial(name, server, options.scale, 1, with_peers=False), *last)
        return
    setting = _setting(server)
    results.add(Results(setting))
    for name in [*planned, *(part for part in OTHER_TRIALS if part in options.parts)]:
        trial = Trial(name, server, options.scale, options.rounds, not options.alone)
        began_at = time.monotonic()
        samples: list[Sample] = []
        with noting_failure(whole := trial.sample("set-up")):
            samples += race(trial, *planned[name]) if name in planned else OTHER_TRIALS[name](trial)
        results.add(Results(setting, [*samples, whole] if whole.failure else samples))
        log.info("%s: done in %.0f s", name, time.monotonic() - began_at)
        if options.save:
            results.save(options.save)


def _ours_failed(samples: Iterable[Sample]) -> bool:
    return any(sample.failure and sample.contender not in PEERS for sample in samples)


def main() -> int:
    options, results = _options(), Results()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for file in options.load:
        results.add(Results.load(file))
    if options.parts:
        with running_mysql() as server:
            _measure(server, options, results)
    elif options.save:
        results.save(options.save)
    print(report(results))
    if options.chart:
        options.chart.write_text(chart(results), encoding="utf-8")
    return int(_ours_failed(results.samples))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Fatal as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
