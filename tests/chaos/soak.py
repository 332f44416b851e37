"""Updates the same rows for a long time, and fails if memory, parts, files or disk use grow.

python -m tests.chaos.soak [--minutes 20] [--rate ROWS]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from binhouse.demo.mysql_server import MySQLServer
from tests.support.service import Sync

ROWS = 50_000
_TRANSACTIONS_A_SECOND = 2
_SAMPLE_SECONDS = 5
_MOST_GROWTH = {"memory_mb": 1.1, "descriptors": 1.5, "threads": 1.5}
_MOST_GROWTH_BETWEEN_MERGES = 2


class Sample(NamedTuple):
    memory_mb: float
    descriptors: int
    threads: int
    parts: int
    files: int
    disk_mb: float


def sample(sync):
    process = Path(f"/proc/{sync.process.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    [[parts]] = sync.query("SELECT count() FROM system.parts WHERE active")
    blocks = []
    with suppress(FileNotFoundError):  # A merge has removed it.
        for path in Path(sync.target).rglob("*"):
            with suppress(FileNotFoundError):
                blocks.append(path.lstat().st_blocks)
    return Sample(
        int(status["VmRSS"].split()[0]) * 1024 / 1e6,
        len(list((process / "fd").iterdir())),
        int(status["Threads"]),
        int(parts),
        len(blocks),
        sum(blocks) * 512 / 1e6,
    )


def soak(server, sync, seconds, rate):
    """Yields the samples of `seconds` of load."""
    chance, size = random.Random(0), rate // _TRANSACTIONS_A_SECOND
    with server.connect("soak") as connection, connection.cursor() as cursor:
        for number in range(1, int(seconds * _TRANSACTIONS_A_SECOND) + 1):
            due = time.monotonic() + 1 / _TRANSACTIONS_A_SECOND
            cursor.execute(
                "UPDATE items SET n = n + 1, note = MD5(RAND()) WHERE id > %s AND id <= %s",
                [first := chance.randrange(ROWS - size), first + size],
            )
            if number % (_SAMPLE_SECONDS * _TRANSACTIONS_A_SECOND) == 0:
                sync.query("SELECT sum(n) FROM soak.items")
                yield sample(sync)
            time.sleep(max(0, due - time.monotonic()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=1000, help="rows updated a second")
    options = parser.parse_args()
    with MySQLServer() as server, tempfile.TemporaryDirectory() as folder:
        server.rows("CREATE DATABASE soak")
        server.run(
            b"CREATE TABLE items (id INT PRIMARY KEY, n INT NOT NULL, note CHAR(32) NOT NULL);"
            b"SET cte_max_recursion_depth = %d;"
            b"INSERT INTO items WITH RECURSIVE s (n) AS"
            b" (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n, 0, MD5(n) FROM s"
            % (ROWS, ROWS),
            "soak",
        )
        with Sync(server.url("soak"), Path(folder, "store"), env={}) as sync:
            sync.wait_until(lambda: "is live" in sync.log(), "the copy")
            print("quarter", *Sample._fields, sep="\t")
            quarters = []
            for quarter in range(1, 5):
                samples = soak(server, sync, options.minutes * 15, options.rate)
                quarters.append(Sample(*map(statistics.median, zip(*samples, strict=True))))
                print(quarter, *(f"{value:.0f}" for value in quarters[-1]), sep="\t", flush=True)
            sync.wait_until_equal(server, "soak")
    # The first quarter fills the caches.
    if grown := [
        name
        for name, early, late in zip(Sample._fields, quarters[1], quarters[3], strict=True)
        if late > early * _MOST_GROWTH.get(name, _MOST_GROWTH_BETWEEN_MERGES)
    ]:
        sys.exit(f"These grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
