"""The demo's `binhouse sync`, started and read as a user would."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from binhouse.demo.child import Child
from binhouse.demo.mysql_server import MySQLServer
from binhouse.demo.shop import DATABASE
from binhouse.query import run_query
from changes.errors import Fatal, Unavailable

Rows = list[tuple[str, ...]]


@dataclass(frozen=True)
class Mirror:
    store: Path
    sync: Child

    def rows(self, sql: str) -> Rows:
        """Values as text. The shop's hold nothing that TSV would escape."""
        exact = f"{sql} SETTINGS output_format_decimal_trailing_zeros = 1"
        output = b"".join(run_query(str(self.store), exact, "TSV"))
        return [tuple(line.split("\t")) for line in output.decode().splitlines()]

    def wait_for(self, condition: str) -> None:
        """Until an SQL condition holds. A view that is not there yet counts as false."""

        def holds() -> bool:
            try:
                return self.rows(f"SELECT {condition}") == [("1",)]
            except (Fatal, Unavailable):
                return False

        self.sync.wait_until(holds, f"the mirror to show {condition}", seconds=600)


@contextmanager
def mirroring(server: MySQLServer) -> Iterator[Mirror]:
    store = server.folder / "store"
    command = [sys.executable, "-m", "binhouse", "sync", server.url(DATABASE), str(store)]
    sync = Child(command, server.folder / "sync.log")
    try:
        yield Mirror(store, sync)
    finally:
        sync.stop()


@dataclass(frozen=True)
class Comparison:
    in_mysql: int
    in_view: int
    unmatched: int


def compare(server: MySQLServer, mirror: Mirror, table: str) -> Comparison:
    """Every value of every row, as both sides print it."""
    name = f"{DATABASE}.{table}"
    columns = ", ".join(f"CONCAT({column})" for column, *_ in server.rows(f"DESCRIBE {name}"))
    expected = Counter(server.rows(f"SELECT {columns} FROM {name}"))
    actual = Counter(mirror.rows(f"SELECT * FROM {name}"))
    unmatched = (expected - actual) + (actual - expected)
    return Comparison(expected.total(), actual.total(), unmatched.total())
