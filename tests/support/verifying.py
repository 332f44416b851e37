"""Run verify in this process, and make MySQL differ from its mirror."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from binhouse.verify.command import run_verify, verify
from binhouse.verify.results import Verdict
from binhouse.verify.workers import Effort


def results(server, database, target, *tables, range_rows=Effort.range_rows):
    """By the table's name."""
    found = verify(server.url(database), str(target), tables, Effort(range_rows=range_rows))
    return {result.table.table: result for result in found}


def repaired(server, database, target, *tables):
    """The exit code of `verify --repair`."""
    return run_verify(server.url(database), str(target), tables, mend=True, as_json=False)


def stored_tables(query):
    """A new copy of a table is stored under a new name."""
    listed = (
        "SELECT name FROM system.tables WHERE engine LIKE '%MergeTree' AND database LIKE '%_data'"
    )
    return {name for (name,) in query(listed)}


def assert_all_equal(found):
    assert found
    assert not [result for result in found.values() if result.verdict is not Verdict.EQUAL]


def unlogged(server, database, script):
    """A change that the binlog does not show, so that no sync can follow it."""
    prelude = "SET sql_log_bin = 0, sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';\n"
    server.run((prelude + script).encode(), database)


def told(result):
    """Each difference as (kind, the key's values, column, MySQL's value, ClickHouse's)."""
    assert result.verdict is Verdict.DIFFERENT, result
    return {
        (d.kind, tuple((d.key or {}).values()), d.column, d.mysql, d.clickhouse)
        for d in result.differences
    }


@contextmanager
def writing(server, database, *statements, setup="DO 0"):
    """Runs the statements round and round until the block ends, with `{n}` as the round."""
    done, rounds = threading.Event(), []

    def write():
        with server.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(setup)
            while not done.wait(0.002):
                for statement in statements:
                    cursor.execute(statement.format(n=len(rounds)))
                rounds.append(None)

    with ThreadPoolExecutor(1) as thread:
        writer = thread.submit(write)
        try:
            yield
        finally:
            done.set()
    writer.result()
    assert len(rounds) > 1
