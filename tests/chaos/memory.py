"""The peak memory of sync, engine included, over one huge transaction and one huge copy.

python -m tests.chaos.memory [--transaction ROWS] [--copy ROWS]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from binhouse.demo.mysql_server import MySQLServer
from tests.support.service import BINHOUSE, query

CAP = 1_500_000_000
_STEP = 1_000_000
_DIGEST = "SELECT count(*), sum(id), sum(v) FROM big.numbers"


def peak_of_sync(source, store):
    """In bytes, as the kernel counted them."""
    process = subprocess.Popen([*BINHOUSE, "sync", source, store, "--once"])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"sync exited with code {process.returncode}"
    return usage.ru_maxrss * 1024


def fill(server, first, end, logged):
    """In one transaction."""
    with server.connect("big") as connection, connection.cursor() as cursor:
        cursor.execute(f"SET sql_log_bin = {logged:d}, cte_max_recursion_depth = {_STEP}")
        cursor.execute(
            "CREATE TEMPORARY TABLE step WITH RECURSIVE s (n) AS"
            f" (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < {_STEP - 1}) SELECT n FROM s"
        )
        connection.begin()
        for start in range(first, end, _STEP):
            cursor.execute(
                f"INSERT INTO numbers SELECT n + {start}, n * 2654435761 % 1000000007 FROM step"
                f" WHERE n < {end - start}"
            )
        connection.commit()


def measure(what, server, store):
    began = time.monotonic()
    peak = peak_of_sync(server.url("big"), store)
    seconds = time.monotonic() - began
    [mirrored], [expected] = query(store, _DIGEST), server.rows(_DIGEST)
    assert [*map(int, mirrored)] == [*map(int, expected)], f"{mirrored} is not {expected}"
    print(f"{what} of {expected[0]:,} rows: peak {peak / 1e6:,.0f} MB, {seconds:.0f} s", flush=True)
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transaction", type=int, default=20_000_000, metavar="ROWS")
    parser.add_argument("--copy", type=int, default=50_000_000, metavar="ROWS")
    rows = parser.parse_args()
    roomy = ["--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=2G"]
    with MySQLServer(options=roomy) as server, tempfile.TemporaryDirectory() as folder:
        server.rows("CREATE DATABASE big")
        server.rows("CREATE TABLE big.numbers (id INT PRIMARY KEY, v BIGINT NOT NULL)")
        peak_of_sync(server.url("big"), Path(folder, "streamed"))
        fill(server, 0, rows.transaction, logged=True)
        streamed = measure("One transaction", server, Path(folder, "streamed"))
        fill(server, rows.transaction, rows.copy, logged=False)
        copied = measure("A copy", server, Path(folder, "copied"))
    if max(streamed, copied) > CAP:
        sys.exit(f"That is over {CAP / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main()
