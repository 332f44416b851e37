"""Short-lived databases on a shared server."""

import secrets
from contextlib import contextmanager


@contextmanager
def fresh_database(server):
    name = f"db_{secrets.token_hex(5)}"
    server.rows(f"CREATE DATABASE {name}")
    try:
        yield name
    finally:
        with server.connect() as connection, connection.cursor() as cursor:
            # A prepared transaction outlives its connection and would block the DROP.
            cursor.execute("SET character_set_results = binary")
            cursor.execute("XA RECOVER")
            for format_id, length, _, xid in cursor.fetchall():
                cursor.execute(
                    "XA ROLLBACK X%s, X%s, %s", [xid[:length].hex(), xid[length:].hex(), format_id]
                )
            # The default is a year, which would turn a leaked lock into a hang.
            cursor.execute("SET lock_wait_timeout = 60")
            cursor.execute(f"DROP DATABASE IF EXISTS {name}")


def rows_fetched(server, database):
    """How many rows have been read from the database's tables. The binlog does not count."""
    counts = server.rows(
        "SELECT count_fetch FROM performance_schema.table_io_waits_summary_by_table"
        " WHERE object_schema = %s",
        [database],
    )
    assert counts, "performance_schema is not counting"
    return sum(count for (count,) in counts)
