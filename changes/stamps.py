"""When, and in which transaction, each change was committed. Only a history needs that.

These two columns of `Rows` are on the tables with a history, and on those whose cascades may
reach one.
"""

import pyarrow as pa

from changes.messages import VERSION, Rows

COMMITTED = "_committed"
"""timestamp, by MySQL's clock."""
TRANSACTION = "_transaction"
"""bytes: the GTID, or else the binlog file and a position in it."""


def without_stamps(messages: list[Rows]) -> tuple[list[Rows], pa.Table | None]:
    """Also returns the stamps, with their versions."""
    stamps, plain = [], []
    for message in messages:
        tables = dict(message.tables)
        for stored, rows in tables.items():
            if COMMITTED in rows.column_names:
                stamps.append(rows.select([VERSION, COMMITTED, TRANSACTION]))
                tables[stored] = rows.drop_columns([COMMITTED, TRANSACTION])
        plain.append(Rows(tables))
    return plain, pa.concat_tables(stamps) if stamps else None
