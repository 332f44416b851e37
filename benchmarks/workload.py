"""How tables are made and a backlog is written. `benchmarks.workloads` has the particular ones."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from benchmarks.source import NUMBERS, Source

Columns = Mapping[str, tuple[str, str]]
"""For each name, its type, and its value in the row whose id is `n`."""

_WRITERS = 2
_STEPS = 5
"""In a cycle. Each step inserts rows, and then one deletes them and four update them."""


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    changes: int
    """In the backlog at full scale."""
    tables: Sequence[str]
    """Those that are written to."""
    starts_empty: bool = True

    def scaled(self, scale: float) -> Self:
        return replace(self, changes=round(self.changes * scale))

    @abstractmethod
    def create(self, source: Source) -> None:
        """All that comes before the contenders' first run."""

    @abstractmethod
    def write_sample(self, source: Source) -> int:
        """A few changes of each kind, to warm up with. Returns their number."""

    @abstractmethod
    def write_backlog(self, source: Source) -> int:
        """Returns the number of changes. The last is never a DELETE."""


@dataclass(frozen=True, kw_only=True)
class Churn(Workload):
    """Inserts, updates and deletes in the ratio 5:4:1, by turns over the tables."""

    columns: Columns
    update: str
    transaction_rows: int = 1000
    key: str = "PRIMARY KEY (id)"
    session: str = ""
    idle_tables: int = 0

    def create(self, source: Source) -> None:
        idle = (f"idle_{number}" for number in range(self.idle_tables))
        source.run("".join(self._definition(table) for table in [*self.tables, *idle]))
        source.run("DELIMITER //\n" + "".join(map(self._procedure, self.tables)))

    def write_sample(self, source: Source) -> int:
        return self._write(source, range(1))

    def write_backlog(self, source: Source) -> int:
        return self._write(source, range(1, 1 + max(1, self.changes // self._changes_a_cycle)))

    def fill(self, source: Source, rows: int) -> int:
        """Rows to be copied, which no binlog holds. Returns their number."""
        [table] = self.tables
        firsts = range(0, max(1, rows), self.transaction_rows)
        inserts = [f"SET @n = {first}; {self._insert(table, '@n')};" for first in firsts]
        half = len(inserts) // 2
        source.run_together(
            [f"SET sql_log_bin = 0; {''.join(part)}" for part in (inserts[:half], inserts[half:])]
        )
        source.run(f"ANALYZE TABLE {table}")
        return len(firsts) * self.transaction_rows

    def insert_one(self, table: str, key: int) -> str:
        return f"INSERT INTO {table} SELECT {self._values} FROM (SELECT {key} AS n) AS ids"

    def _insert(self, table: str, first: str) -> str:
        ids = f"SELECT {first} + i AS n FROM {NUMBERS} WHERE i < {self.transaction_rows}"
        return f"INSERT INTO {table} SELECT {self._values} FROM ({ids}) AS ids"

    @property
    def _values(self) -> str:
        return ", ".join(value for _, value in self.columns.values())

    @property
    def _changes_a_cycle(self) -> int:
        return 2 * _STEPS * self.transaction_rows

    def _definition(self, table: str) -> str:
        columns = ", ".join(f"{name} {kind}" for name, (kind, _) in self.columns.items())
        return f"CREATE TABLE {table} ({columns}, {self.key});\n"

    def _statements(self, table: str) -> tuple[str, str, str]:
        """What inserts, updates and deletes the rows whose ids begin at `base`."""
        insert = self._insert(table, "base")
        rows = f"id >= base AND id < base + {self.transaction_rows}"
        if self.transaction_rows == 1:  # The same rows, in a part of the time.
            insert = f"SET n = base; INSERT INTO {table} VALUES ({self._values})"
            rows = "id = base"
        return (
            insert,
            f"UPDATE {table} SET {self.update} WHERE {rows}",
            f"DELETE FROM {table} WHERE {rows}",
        )

    def _procedure(self, table: str) -> str:
        insert, update, delete = self._statements(table)
        return f"""
            CREATE PROCEDURE churn_{table}(step INT, past INT) BEGIN
              DECLARE base{", n" * (self.transaction_rows == 1)} BIGINT;
              WHILE step < past DO
                SET base = step * {self.transaction_rows};
                {insert};
                IF step % {_STEPS} = 0 THEN {delete}; ELSE {update}; END IF;
                SET step = step + 1;
              END WHILE;
            END//
        """

    def _write(self, source: Source, cycles: range) -> int:
        cycles_a_call = max(1, 100 // self.transaction_rows)
        calls = [
            f"CALL churn_{self.tables[first % len(self.tables)]}"
            f"({first * _STEPS}, {min(first + cycles_a_call, cycles.stop) * _STEPS});\n"
            for first in cycles[::cycles_a_call]
        ]
        source.run_together([self.session + "".join(calls[w::_WRITERS]) for w in range(_WRITERS)])
        return len(cycles) * self._changes_a_cycle


class Cascading(Churn):
    """The updates and deletes are of a parent of ten rows each, so the binlog lacks the rows'."""

    def create(self, source: Source) -> None:
        source.run("CREATE TABLE parents (id BIGINT PRIMARY KEY)")
        super().create(source)

    def _statements(self, table: str) -> tuple[str, str, str]:
        parents = f"id >= base AND id < base + {self.transaction_rows}"
        ids = f"SELECT base + i FROM {NUMBERS} WHERE i < {self.transaction_rows} AND i % 10 = 0"
        return (
            f"INSERT INTO parents {ids}; {self._insert(table, 'base')}",
            f"UPDATE parents SET {self.update} WHERE {parents}",
            f"DELETE FROM parents WHERE {parents}",
        )
