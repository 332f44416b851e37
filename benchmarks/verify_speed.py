"""Times the first copy of a table and then `verify`: python -m benchmarks.verify_speed [ROWS]"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from binhouse.demo.mysql_server import MySQLServer

_KEYS = {
    "an integer": "",
    "text": "ALTER TABLE orders DROP PRIMARY KEY, ADD PRIMARY KEY (sku, id)",
    "none": "ALTER TABLE orders DROP PRIMARY KEY",
}


def _cpu_seconds(server: MySQLServer) -> tuple[float, float]:
    """Of MySQL, and of the commands that have ended."""
    [(pid_file,)] = server.rows("SELECT @@pid_file")
    status = Path("/proc", Path(pid_file).read_text().strip(), "stat").read_text().split()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    ticks = int(status[13]) + int(status[14])
    return ticks / os.sysconf("SC_CLK_TCK"), children.ru_utime + children.ru_stime


def _timed(server: MySQLServer, *arguments: str) -> str:
    before, began_at = _cpu_seconds(server), time.monotonic()
    subprocess.run([sys.executable, "-m", "binhouse", *arguments], check=True, capture_output=True)
    seconds, after = time.monotonic() - began_at, _cpu_seconds(server)
    return (
        f"{seconds:.1f} s (CPU: MySQL {after[0] - before[0]:.1f}, ours {after[1] - before[1]:.1f})"
    )


def main(rows: int) -> None:
    with MySQLServer(options=["--innodb-buffer-pool-size=2G"]) as server:
        server.rows("CREATE DATABASE shop")
        server.run(Path(__file__).with_name("orders.sql").read_bytes(), "shop")
        calls = "".join(f"CALL add_orders({first}, 1000);" for first in range(0, rows, 1000))
        server.run(f"SET sql_log_bin = 0; {calls}".encode(), "shop")
        for key, statement in _KEYS.items():
            server.run(f"{statement}; ANALYZE TABLE orders; CHECKSUM TABLE orders".encode(), "shop")
            with tempfile.TemporaryDirectory() as store:
                copy = _timed(server, "sync", server.url("shop"), store, "--once")
                verify = _timed(server, "verify", server.url("shop"), store)
            print(f"{rows:,} rows, key {key}: copy {copy}; verify {verify}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
