"""The mirror agrees with mysql-replication's decoder wherever that agrees with MySQL.

The two decoders share no code. The reference is wrong about some values (negative times, zero
dates, many charsets), so MySQL decides which of its answers count.
"""

import json
from collections import Counter
from contextlib import closing, suppress
from datetime import date, datetime

from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import WriteRowsEvent

from tests.support.compare import mysql_rows, mysql_tables, view_rows
from tests.support.databases import fresh_database
from tests.support.random_columns import EVERY_TYPE
from tests.support.random_tables import LENIENT, ROWS, sample, tables
from tests.support.service import plain_chdb, sync_once


def reference_rows(server, file, offset):
    """The rows inserted after a position, by table and row number."""
    reader = BinLogStreamReader(
        {"host": "127.0.0.1", "port": server.port, "user": "reader", "password": "reader"},
        server_id=4242,
        log_file=file,
        log_pos=offset,
        resume_stream=True,
        only_events=[WriteRowsEvent],
        enable_logging=False,
    )
    rows = {}
    with closing(reader):
        for event in reader:
            with suppress(Exception):  # A row that it cannot decode is one more disagreement.
                rows |= {(event.table, row["values"]["n"]): row["values"] for row in event.rows}
    return rows


def comparable(column, value):
    """A value from the reference, in the form that `mysql_rows` gives."""
    if value is None:
        return None
    if column.family == "json":
        return json.dumps(value, default=bytes.decode, ensure_ascii=False).encode()
    if column.family == "bit":
        return int(value, 2)
    if column.family in ("point", "linestring", "geometry"):
        return value[4:]
    if isinstance(value, set):
        value = ",".join(sorted(value, key=lambda label: column.full_type.find(f"'{label}'")))
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, float):
        return value.hex()
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value


def agrees(column, reference, truth):
    with suppress(TypeError, ValueError):
        return comparable(column, reference) == truth
    return False


def test_the_decoders_agree(mysql_gtid, tmp_path):
    # One type to a table and one row to an event, so that a value the reference fails on costs
    # only itself.
    drawn = [t for i, type_ in enumerate(EVERY_TYPE) for t in sample(tables(type_, 0), 4, i)]
    examples = {f"t{i}": table for i, table in enumerate(drawn)}
    creates = "".join(table.create(name) for name, table in examples.items())
    inserts = "".join(t.insert(name, [n]) for name, t in examples.items() for n in range(ROWS))

    compared = Counter()
    with fresh_database(mysql_gtid) as database:
        mysql_gtid.run((LENIENT + creates).encode(), database)
        sync_once(mysql_gtid.url(database), tmp_path / "store")
        ((file, offset, *_),) = mysql_gtid.rows("SHOW BINARY LOG STATUS")
        mysql_gtid.run((LENIENT + inserts).encode(), database)
        sync_once(mysql_gtid.url(database), tmp_path / "store")
        reference = reference_rows(mysql_gtid, file, offset)

        with plain_chdb(tmp_path / "store") as query:
            for name, columns in mysql_tables(mysql_gtid, database).items():
                _, column = columns
                mirror = dict(view_rows(query, database, name, columns))
                for n, truth in mysql_rows(mysql_gtid, database, name, columns):
                    decoded = reference.get((name, n))
                    if decoded and agrees(column, decoded["c0"], truth):
                        assert mirror[n] == comparable(column, decoded["c0"]), (name, column, n)
                        compared[column.family] += truth is not None

    # Otherwise a reference that had stopped working would let the test pass.
    assert compared.total() > len(examples) * ROWS / 3
    assert {"decimal", "bit", "date", "datetime", "timestamp", "time"} <= set(+compared)
