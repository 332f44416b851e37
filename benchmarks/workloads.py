"""What MySQL is given for the contenders to catch up with."""

from dataclasses import dataclass
from pathlib import Path

from binhouse.demo.mysql_server import MySQLServer

_MARKS = b"CREATE TABLE marks (id INT AUTO_INCREMENT PRIMARY KEY);"


@dataclass(frozen=True)
class Source:
    """One database, with the table of orders.sql."""

    server: MySQLServer
    database: str

    def create_tables(self) -> None:
        self.run(Path(__file__).with_name("orders.sql").read_bytes() + _MARKS)

    def run(self, script: bytes) -> None:
        self.server.run(script, self.database)

    def mark(self) -> int:
        """Add a row to `marks`. A contender that never exits has caught up once it has that row."""
        with self.server.connect(self.database) as connection, connection.cursor() as cursor:
            cursor.execute("INSERT INTO marks VALUES ()")
            return int(cursor.lastrowid)


@dataclass(frozen=True)
class Workload:
    title: str
    statement: str
    rounds: int
    changes_per_round: int
    is_copy: bool = False

    def write(self, source: Source, scale: float) -> int:
        """Returns the number of rows changed."""
        rounds = max(1, round(self.rounds * scale))
        depth = f"SET cte_max_recursion_depth = {1000 * rounds};"
        source.run((depth + self.statement.format(rounds)).encode())
        return rounds * self.changes_per_round


WORKLOADS = {
    "bulk": Workload("changes in 1,000-row transactions", "CALL bulk({})", 1000, 2000),
    "single": Workload("changes in one-row transactions", "CALL single({})", 250_000, 2),
    "copy": Workload("rows to copy", "CALL add_orders(0, 1000 * {})", 2000, 1000, is_copy=True),
}
