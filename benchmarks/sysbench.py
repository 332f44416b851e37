"""sysbench's oltp_write_only, from Debian's package."""

from dataclasses import dataclass

from benchmarks.processes import run
from benchmarks.source import Source
from benchmarks.workload import Workload
from tests.support import debian

_CHANGES_A_TRANSACTION = 4
"""Two updates, a delete and an insert."""


@dataclass(frozen=True, kw_only=True)
class Sysbench(Workload):
    starts_empty: bool = False

    def create(self, source: Source) -> None:
        # The index would slow the writing down, and the binlog is the same without it.
        self._sysbench(source, "--create_secondary=off", "prepare")

    def write_sample(self, source: Source) -> int:
        return self._write(source, 100)

    def write_backlog(self, source: Source) -> int:
        return self._write(source, max(1, self.changes // _CHANGES_A_TRANSACTION))

    def _write(self, source: Source, transactions: int) -> int:
        self._sysbench(source, f"--events={transactions}", "--time=0", "run")
        return transactions * _CHANGES_A_TRANSACTION

    def _sysbench(self, source: Source, *arguments: str) -> None:
        root = debian.unpack("sysbench")
        [(socket,)] = source.rows("SELECT @@socket")
        login = [f"--mysql-socket={socket}", "--mysql-user=root", f"--mysql-db={source.database}"]
        size = [f"--tables={len(self.tables)}", "--threads=4"]
        command = [root / "usr/bin/sysbench", "./oltp_write_only.lua", *login, *size, *arguments]
        run(command, root / "usr/share/sysbench", debian.environment(root))
