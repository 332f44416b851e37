"""ClickHouse's own INSERT … SELECT FROM mysql(), into a table like the one that binhouse made."""

import time
from pathlib import Path

import chdb

from benchmarks.checks import expect_same_rows
from benchmarks.processes import Cost
from benchmarks.source import Source
from benchmarks.stored import StoredTable


def copy_with_mysql_function(source: Source, table: str, like: StoredTable, store: Path) -> Cost:
    address = f"127.0.0.1:{source.server.port}"
    remote = f"mysql('{address}', '{source.database}', '{table}', 'reader', 'reader')"
    with chdb.connect(str(store)) as connection:

        def query(sql: str) -> str:
            return str(connection.query(sql, "TSV").bytes().decode())

        query("SET session_timezone = 'UTC'")
        query(f"CREATE DATABASE {like.database}")
        query(like.definition)
        columns = ", ".join(like.columns.values())
        began_at = time.perf_counter()
        query(f"INSERT INTO {like.name} ({columns}, _sign) SELECT *, 1 FROM {remote}")
        seconds = time.perf_counter() - began_at
        expect_same_rows(source, table, query, f"(SELECT {like.renamed} FROM {like.name})")
    return Cost(seconds)
