"""rivet, which drains the binlog into local Parquet files."""

import json
from pathlib import Path

import chdb
import pyarrow.parquet

from benchmarks.checks import expect, expect_same_rows
from benchmarks.contender import Contender
from benchmarks.processes import Cost, python_environment, run

VERSION = "0.32.2"


class Rivet(Contender):
    def catch_up(self) -> Cost:
        program = python_environment("rivet", f"rivet-cli=={VERSION}") / "rivet"
        url, tables = self.source.server.url(self.source.database), self.workload.tables
        if len(tables) == 1:
            state = ["--checkpoint", "checkpoint.json", "--output", f"out/{tables[0]}"]
            arguments = ["cdc", "--source", url, "--table", tables[0], *state]
        else:  # Only a config can have several tables read in one pass.
            export = {
                "name": "bench",
                "mode": "cdc",
                "tables": tables,
                "cdc": {"checkpoint": str(self.folder / "checkpoint.json")},
                "format": "parquet",
                "destination": {"type": "local", "path": "out"},
            }
            config = {"source": {"type": "mysql", "url": url}, "exports": [export]}
            (self.folder / "rivet.yaml").write_text(json.dumps(config))
            arguments = ["run", "--config", "rivet.yaml"]
        return run([program, "--no-notify", *arguments], self.folder)

    def check(self, changes: int) -> None:
        files = self.folder.glob("out/**/*.parquet")
        rows = sum(pyarrow.parquet.read_metadata(file).num_rows for file in files)
        expect("the number of changes", rows, changes)
        if self.workload.starts_empty:
            with chdb.connect() as connection:
                connection.query("SET input_format_parquet_enable_json_parsing = 0")
                for table in self.workload.tables:
                    expect_same_rows(
                        self.source,
                        table,
                        lambda sql: str(connection.query(sql, "TSV").bytes().decode()),
                        _last_images(self.folder / "out" / table),
                    )


def _last_images(folder: Path) -> str:
    """A row is inserted, and then updated or deleted once, so its update is its last state."""
    return f"file('{folder}/**.parquet') WHERE __op = 'update'"
