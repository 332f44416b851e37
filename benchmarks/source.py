"""The MySQL that all contenders read."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.processes import cpu_seconds
from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from tests.support.databases import fresh_database

NUMBERS = "tools.numbers"
"""A table of `i` from 0 to 999, in a database that no contender follows."""

_OPTIONS = (
    *GTID_OPTIONS,
    "--default-time-zone=+00:00",  # ClickHouse's mysql() reads a TIMESTAMP as text in this zone.
    # These make a backlog quicker to write, and change nothing in it.
    "--innodb-buffer-pool-size=4G",
    "--innodb-doublewrite=OFF",
    "--performance-schema=OFF",
    "--transaction-isolation=READ-COMMITTED",
)
_TOOLS = f"""
ALTER INSTANCE DISABLE INNODB REDO_LOG;
CREATE DATABASE tools;
CREATE TABLE {NUMBERS} (i INT PRIMARY KEY);
INSERT INTO {NUMBERS} VALUES {", ".join(f"({i})" for i in range(1000))};
"""
_LONGEST_SETTLING_SECONDS = 20


@contextmanager
def running_mysql() -> Iterator[MySQLServer]:
    with MySQLServer(options=_OPTIONS) as server:
        server.run(_TOOLS.encode())
        yield server


@dataclass(frozen=True)
class Source:
    server: MySQLServer
    database: str

    def url(self, ssl_mode: str = "DISABLED") -> str:
        return f"{self.server.url(self.database)}?ssl-mode={ssl_mode}"

    def run(self, script: str) -> None:
        self.server.run(script.encode(), self.database)

    def run_together(self, scripts: Sequence[str]) -> None:
        with ThreadPoolExecutor(len(scripts)) as pool:
            list(pool.map(self.run, scripts))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.server.connect(self.database) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def mark(self) -> None:
        """Add a row to `marks`. A contender that never exits has caught up once it has that row."""
        self.rows("INSERT INTO marks VALUES ()")

    def last_mark(self) -> int:
        return int(self.rows("SELECT max(id) FROM marks")[0][0])

    def settle(self) -> None:
        """Wait out what earlier work left to MySQL and the disk, or the next run pays for it."""
        pid = int(Path(self.rows("SELECT @@pid_file")[0][0]).read_text())
        deadline = time.monotonic() + _LONGEST_SETTLING_SECONDS
        while time.monotonic() < deadline:
            before = cpu_seconds(pid)
            os.sync()
            time.sleep(0.25)
            if cpu_seconds(pid) - before < 0.025:
                return


@contextmanager
def fresh_source(server: MySQLServer) -> Iterator[Source]:
    with fresh_database(server) as database:
        source = Source(server, database)
        source.run("CREATE TABLE marks (id INT AUTO_INCREMENT PRIMARY KEY)")
        source.mark()
        yield source
    server.rows("FLUSH BINARY LOGS")
    server.rows("PURGE BINARY LOGS TO %s", [server.rows("SHOW BINARY LOG STATUS")[0][0]])
