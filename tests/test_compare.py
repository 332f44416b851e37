"""The comparer that the other tests rely on accepts a right view and notices each wrong one."""

import pytest

from tests.support.compare import differences
from tests.support.databases import fresh_database
from tests.support.service import plain_chdb

# For each column: MySQL's type and value, the right ClickHouse value, and a nearly right one.
COLUMNS = {
    "width": ("MEDIUMINT NOT NULL", "-5", "-5::Int32", "-5::Int64"),
    "nullable": ("YEAR", "2001", "2001::Nullable(UInt16)", "2001::UInt16"),
    "absent": ("TEXT", "NULL", "NULL::Nullable(String)", "''::Nullable(String)"),
    "bits": ("BIT(64) NOT NULL", "~0", "bitNot(0::UInt64)", "toUInt64(bitNot(0::UInt64) - 1)"),
    "exact": (
        "DECIMAL(65,30) NOT NULL",
        "1 + 0.000000000000000000000000000001",
        "'1.000000000000000000000000000001'::Decimal(65, 30)",
        "'1'::Decimal(65, 30)",
    ),
    "single": ("FLOAT NOT NULL", "16777215", "16777215::Float32", "16777200::Float32"),
    "zero": ("DOUBLE NOT NULL", "-0e0", "'-0.0'::Float64", "0::Float64"),
    "no_day": ("DATE NOT NULL", "'2020-00-00'", "'0001-01-01'::Date32", "'1970-01-01'::Date32"),
    "instant": (
        "TIMESTAMP(6) NOT NULL",
        "'2020-01-01 05:30:00.000001'",
        "toDateTime64('2020-01-01 00:00:00.000001', 6, 'UTC')",
        "toDateTime64('2020-01-01 00:00:00', 6, 'UTC')",
    ),
    "span": ("TIME(1) NOT NULL", "'-0:0:0.5'", "'-0:00:00.5'::Time64(1)", "'0:00:00.5'::Time64(1)"),
    "latin": ("CHAR(1) CHARSET latin1 NOT NULL", "'€'", "'€'", "unhex('80')"),
    "padded": ("BINARY(2) NOT NULL", "'a'", "'a\\0'", "'a'"),
    "label": ("ENUM('x') NOT NULL", "'x'", "toLowCardinality('x')", "'x'"),
    "document": ("JSON NOT NULL", "'[1.0]'", "'[1.0]'", "'[1]'"),
    "place": ("POINT NOT NULL", "POINT(0, 0)", f"unhex('0101{'0' * 38}')", "''"),
}
RIGHT = {name: right for name, (_, _, right, _) in COLUMNS.items()}


@pytest.fixture(scope="module")
def compare(mysql, tmp_path_factory):
    """Gives the differences between one fixed row in MySQL and a view of the given values."""
    definitions = ", ".join(f"{name} {type_}" for name, (type_, *_) in COLUMNS.items())
    row = ", ".join(value for _, value, *_ in COLUMNS.values())
    script = f"SET sql_mode = ''; CREATE TABLE t ({definitions}); INSERT INTO t VALUES ({row})"
    with fresh_database(mysql) as database, plain_chdb(tmp_path_factory.mktemp("views")) as query:
        mysql.run(script.encode(), database)

        def compare(values, rows=1, view="t"):
            selected = ", ".join(f"{value} AS {name}" for name, value in values.items())
            query(f"DROP DATABASE IF EXISTS {database}")
            query(f"CREATE DATABASE {database}")
            query(f"CREATE VIEW {database}.{view} AS SELECT {selected} FROM numbers({rows})")
            return differences(mysql, database, query)

        yield compare


def test_a_right_view_is_equal(compare):
    assert compare(RIGHT) == []


@pytest.mark.parametrize("column", COLUMNS)
def test_a_wrong_value_or_type_is_named(compare, column):
    (difference,) = compare(RIGHT | {column: COLUMNS[column][3]})
    assert f"{column} (" in difference


@pytest.mark.parametrize(("rows", "words"), [(0, "1 rows missing"), (2, "1 extra")])
def test_rows_are_counted(compare, rows, words):
    (difference,) = compare(RIGHT, rows=rows)
    assert words in difference


def test_the_order_of_columns_counts(compare):
    (difference,) = compare(dict(reversed(RIGHT.items())))
    assert "the columns are" in difference


def test_tables_on_one_side_are_named(compare):
    assert compare(RIGHT, view="u") == ["t: has no view", "u: is not in MySQL"]
