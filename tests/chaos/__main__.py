"""Injects faults into sync under load, and fails at the first wrong read or stuck recovery."""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from tests.chaos.episode import Tally, draw_faults, possible_faults, run_episode
from tests.chaos.rig import ROUTES, Servers
from tests.support.databases import fresh_database
from tests.support.service import run

_EPISODE_FAULTS = 25
_SHARES = {"direct": 7, "kafka": 2, "http": 1}
_IN_NAMESPACE = "BINHOUSE_CHAOS_IN_NAMESPACE"


def options():
    parser = argparse.ArgumentParser("make chaos ARGS=", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no fault after this")
    parser.add_argument("--seed", type=int, default=1, help="of the first episode; then they rise")
    parser.add_argument("--route", choices=ROUTES, help="by default, all three")
    parser.add_argument("--only", default="", metavar="TEXT", help="faults with this in their name")
    parser.add_argument("--gtid", action="store_true", help="MySQL with GTIDs and full metadata")
    parser.add_argument("--record", type=Path, metavar="FILE", help="adds several runs together")
    parser.add_argument("--no-full-disk", action="store_true", help="needs no user namespace")
    return parser.parse_args()


def small_disk(stack):
    """A tmpfs. Mounting it needs no root in a namespace of our own, which also ends it."""
    if _IN_NAMESPACE not in os.environ:
        command = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", "tests.chaos"]
        os.execvpe("unshare", [*command, *sys.argv[1:]], os.environ | {_IN_NAMESPACE: "1"})
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="binhouse-disk-"))
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    return Path(folder)


def compile_kernels(mysql):
    """Before the first fork, which then has them loaded, and so that no recovery waits for it."""
    with fresh_database(mysql) as database, tempfile.TemporaryDirectory() as store:
        for statement in b"CREATE TABLE t (id INT KEY) SELECT 1 AS id", b"UPDATE t SET id = 2":
            mysql.run(statement, database)
            run("sync", mysql.url(database), store, "--once").check_returncode()


def episodes(asked):
    """Yields a record of each episode that has passed."""
    deadline = time.monotonic() + 60 * asked.minutes

    def has_time(_):
        return time.monotonic() < deadline

    with ExitStack() as stack:
        disk = None if asked.no_full_disk else small_disk(stack)
        mysql = stack.enter_context(MySQLServer(options=GTID_OPTIONS if asked.gtid else ()))
        compile_kernels(mysql)
        servers = stack.enter_context(Servers(mysql, disk))
        routes = [asked.route] if asked.route else ROUTES
        routes = [route for route in routes if possible_faults(servers, route, asked.only)]
        lefts = takewhile(has_time, range(asked.faults, 0, -_EPISODE_FAULTS))
        for seed, left in enumerate(lefts, asked.seed):
            chance, tally = random.Random(seed), Tally(deadline)
            [route] = chance.choices(routes, [_SHARES[route] for route in routes])
            possible = possible_faults(servers, route, asked.only)
            faults = draw_faults(chance, possible, min(left, _EPISODE_FAULTS))
            run_episode(servers, route, seed, faults, tally)
            seconds = tally.recoveries
            count = sum(map(len, seconds.values()))
            print(f"Seed {seed}, {route}: {count} faults, {tally.reads} reads", flush=True)
            yield {"seed": seed, "route": route, "reads": tally.reads, "seconds": seconds}


def print_table(records):
    seconds, counts = defaultdict(list), Counter()
    for record in records:
        for name, times in record["seconds"].items():
            seconds[name] += filter(None, times)
            counts[name, record["route"]] += len(times)
    print(f"| Fault | {' | '.join(ROUTES)} | Median recovery, s | Longest, s |")
    print("|---|" + "--:|" * (len(ROUTES) + 2))
    for name, times in sorted(seconds.items(), key=lambda item: item[0].lower()):
        by_route = " | ".join(str(counts[name, route] or "") for route in ROUTES)
        figures = f"{statistics.median(times):.1f} | {max(times):.1f}" if times else " | "
        print(f"| {name} | {by_route} | {figures} |")
    timed = [each for times in seconds.values() for each in times]
    reads = sum(record["reads"] for record in records)
    print(f"{counts.total():,} faults, {reads:,} right reads")
    print(f"{len(timed):,} recoveries timed, {sum(each > 5 for each in timed)} of over 5 s")


def main():
    asked, records = options(), []
    for record in episodes(asked) if asked.faults else ():
        records.append(record)
        if asked.record:
            with asked.record.open("a") as file:
                print(json.dumps(record), file=file)
    if asked.record:
        records = [json.loads(line) for line in asked.record.read_text().splitlines()]
    print_table(records)


if __name__ == "__main__":
    main()
