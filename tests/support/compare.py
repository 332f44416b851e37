"""Compare a MySQL database with its views: tables, columns, exact types and every value.

No product code is used, so a mistake in the product cannot hide by being made twice. `query` is
any function that takes ClickHouse SQL and returns its rows, as `json_rows` gives them.
"""

import json
from collections import Counter

from tests.support.contract import Column, reading_of


def json_rows(output: bytes) -> list[list]:
    """The rows in an answer whose format is JSONCompactEachRow."""
    return [json.loads(line) for line in output.splitlines()]


def assert_equal(server, database, query):
    found = differences(server, database, query)
    assert not found, "\n".join(found)


def differences(server, database, query) -> list[str]:
    """One line for each way in which the views differ from MySQL; empty when they are equal."""
    tables = mysql_tables(server, database)
    views = _view_types(query, database)
    found = [f"{name}: has no view" for name in tables.keys() - views.keys()]
    found += [f"{name}: is not in MySQL" for name in views.keys() - tables.keys()]
    for name in tables.keys() & views.keys():
        columns = tables[name]
        problems = _type_differences(columns, views[name]) or _row_differences(
            columns,
            mysql_rows(server, database, name, columns),
            view_rows(query, database, name, columns),
        )
        found += [f"{name}: {problem}" for problem in problems]
    return sorted(found)


def mysql_tables(server, database) -> dict[str, list[Column]]:
    tables = {
        name: []
        for (name,) in server.rows(
            "SELECT table_name FROM information_schema.tables"
            " WHERE table_schema = %s AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
            [database],
        )
    }
    for table, *column in server.rows(
        "SELECT table_name, column_name, data_type, column_type, is_nullable = 'YES',"
        " character_set_name, numeric_precision, COALESCE(numeric_scale, datetime_precision)"
        " FROM information_schema.columns WHERE table_schema = %s ORDER BY ordinal_position",
        [database],
    ):
        if table in tables:
            tables[table].append(Column(*column))
    return tables


def mysql_rows(server, database, table, columns) -> list[tuple]:
    """A table's rows in the form that `view_rows` gives for an equal view."""
    readings = [reading_of(column) for column in columns]
    selected = ", ".join(
        reading.in_mysql.format(_in_mysql(column.name))
        for column, reading in zip(columns, readings, strict=True)
    )
    rows = server.rows(f"SELECT {selected} FROM {_in_mysql(database)}.{_in_mysql(table)}")
    return _converted(rows, [reading.from_mysql for reading in readings])


def view_rows(query, database, table, columns) -> list[tuple]:
    readings = [reading_of(column) for column in columns]
    selected = ", ".join(
        reading.in_clickhouse.format(_in_clickhouse(column.name))
        for column, reading in zip(columns, readings, strict=True)
    )
    rows = query(f"SELECT {selected} FROM {_in_clickhouse(database)}.{_in_clickhouse(table)}")
    return _converted(rows, [reading.from_clickhouse for reading in readings])


def _converted(rows, converters):
    return [
        tuple(
            None if value is None else convert(value)
            for convert, value in zip(converters, row, strict=True)
        )
        for row in rows
    ]


def _view_types(query, database):
    views = {}
    for table, name, type_ in query(
        "SELECT table, name, type FROM system.columns"
        f" WHERE database = unhex('{database.encode().hex()}') ORDER BY position"
    ):
        views.setdefault(table, {})[name] = type_
    return views


def _type_differences(columns, types):
    names = [column.name for column in columns]
    if names != list(types):
        return [f"the columns are {list(types)}, but MySQL's are {names}"]
    return [
        f"{column.name} ({column.full_type[:60]}) is {types[column.name]}, not {wanted}"
        for column in columns
        if types[column.name] != (wanted := reading_of(column).type)
    ]


def _row_differences(columns, expected, actual):
    missing = Counter(expected) - Counter(actual)
    extra = Counter(actual) - Counter(expected)
    if not missing and not extra:
        return []
    summary = f"{missing.total()} rows missing and {extra.total()} extra"
    row = next(iter(missing or extra))
    if not (missing and extra):
        return [f"{summary}, such as {row!r:.300}"]

    def unequal(other):
        return [
            f"{column.name} ({column.full_type[:60]} {column.charset or ''})"
            f" is {got!r:.200} but MySQL has {wanted!r:.200}"
            for column, wanted, got in zip(columns, row, other, strict=True)
            if wanted != got
        ]

    # The extra row that is most like a missing one is likely the same row with a wrong value.
    closest = min(map(unequal, extra), key=len)
    return [f"{summary}; where {columns[0].name} is {row[0]!r:.80}, {'; '.join(closest[:5])}"]


def _in_mysql(name):
    return "`{}`".format(name.replace("`", "``"))


def _in_clickhouse(name):
    return "`{}`".format(name.replace("\\", "\\\\").replace("`", "\\`"))
