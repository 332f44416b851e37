"""Other tools that do all or part of the same job. None is a dependency of binhouse."""

import sys
import time
from pathlib import Path

import chdb
import pyarrow.parquet

from benchmarks.contender import Contender, expect, expect_same_orders, output_of, timed
from binhouse.demo.cached import cached_folder
from tests.support import maven

RIVET = "rivet-cli==0.32.2"
DEBEZIUM = "3.7.1.Final"


class Rivet(Contender):
    work = "to local Parquet"

    def catch_up(self) -> float:
        program = cached_folder("rivet", [RIVET], _install_rivet) / "bin" / "rivet"
        source = ["--source", self.source.server.url(self.source.database), "--table", "orders"]
        state = ["--checkpoint", "checkpoint.json", "--output", "out"]
        return timed([program, "cdc", "--no-notify", *source, *state], self.folder)

    def check(self, changes: int) -> None:
        files = self.folder.glob("out/**/*.parquet")
        rows = sum(pyarrow.parquet.read_metadata(file).num_rows for file in files)
        expect("the number of rows in Parquet", rows, changes)


def _install_rivet(folder: Path) -> None:
    output_of([sys.executable, "-m", "venv", folder], folder)
    output_of([folder / "bin" / "pip", "install", RIVET], folder)


class Debezium(Contender):
    work = "capture only, records discarded"
    _records = 0

    def catch_up(self) -> float:
        modules = ("debezium-embedded", "debezium-connector-mysql")
        jars = maven.classpath(*(f"io.debezium:{module}:{DEBEZIUM}" for module in modules))
        program = Path(__file__).with_name("CountChanges.java")
        arguments = (self.source.server.port, self.source.database, self.source.mark())
        command = [str(part) for part in (maven.java(), "-cp", jars, program, *arguments)]
        records, milliseconds = output_of(command, self.folder).split()
        self._records += int(records)
        return int(milliseconds) / 1000

    def check(self, changes: int) -> None:
        expect("the number of records", self._records, changes)


class MySQLFunction(Contender):
    """ClickHouse's own INSERT … SELECT FROM mysql()."""

    work = "into MergeTree, no fsync, nothing to follow on from"
    streams = False
    copies = True

    _COLUMNS = """
        id Int64, customer_id Int32, status LowCardinality(String), amount Decimal(12, 2),
        qty UInt16, weight Nullable(Float64), sku String, email String, note Nullable(String),
        due Nullable(Date32), created DateTime64(6, 'UTC'), updated DateTime64(0, 'UTC')
    """

    def catch_up(self) -> float:
        store, database = self.folder / "store", self.source.database
        if store.exists():
            return 0  # Only the INSERT is timed, so there is no start-up to subtract.
        address = f"127.0.0.1:{self.source.server.port}"
        remote = f"mysql('{address}', '{database}', 'orders', 'reader', 'reader')"
        with chdb.connect(str(store)) as connection:
            connection.query("SET session_timezone = 'UTC'")
            connection.query(f"CREATE DATABASE {database}")
            connection.query(
                f"CREATE TABLE {database}.orders ({self._COLUMNS}) ENGINE = MergeTree ORDER BY id"
            )
            start = time.perf_counter()
            connection.query(f"INSERT INTO {database}.orders SELECT * FROM {remote}")
            return time.perf_counter() - start

    def check(self, changes: int) -> None:
        expect_same_orders(self.source, self.folder / "store")
