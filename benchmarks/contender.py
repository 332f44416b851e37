"""What a benchmark asks of each contender."""

import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import chdb

from benchmarks.workloads import Source
from changes.errors import Fatal


class Contender(ABC):
    """One consumer of `source`, which keeps its position and its output in `folder`."""

    work: ClassVar[str]
    streams: ClassVar[bool] = True
    copies: ClassVar[bool] = False

    def __init__(self, source: Source, folder: Path) -> None:
        self.source = source
        self.folder = folder

    @abstractmethod
    def catch_up(self) -> float:
        """Start, take all that is new and stop. Returns the seconds that took."""

    @abstractmethod
    def check(self, changes: int) -> None:
        """Raise unless the output is right after that many changes."""


def timed(command: Sequence[str | Path], folder: Path) -> float:
    start = time.perf_counter()
    output_of(command, folder)
    return time.perf_counter() - start


def output_of(command: Sequence[str | Path], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=3600)
    if done.returncode:
        raise Fatal(f"{command[0]} exited with code {done.returncode}:\n{done.stderr[-4000:]}")
    return done.stdout


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Fatal(f"Wrong result: {what} is {found}, not {wanted}")


# Both databases understand it, and print each of these values in the same way. Pi keeps a
# double away from whole numbers, where mysql()'s error in the last bit would show.
_CHECKSUM = """
SELECT count(*), coalesce(sum(CRC32(concat_ws('|', id, customer_id, status, floor(amount * 100),
  qty, coalesce(floor(weight * 1000 * pi()), -1), sku, email, coalesce(note, 'none'),
  coalesce(concat(due, ''), 'none'), created, updated))), 0)
FROM {}.orders
"""


def expect_same_orders(source: Source, store: Path) -> None:
    sql = _CHECKSUM.format(source.database)
    with chdb.connect(str(store)) as connection:
        found = connection.query(sql, "TSV").bytes().decode().split()
    wanted = [str(value) for value in source.server.rows(sql)[0]]
    expect("the count and checksum of orders", found, wanted)
