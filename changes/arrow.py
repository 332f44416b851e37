"""Between Arrow columns and plain Python values, without loss."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from changes.schema import Column, Constant, Kind


def plain_values(array: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Dates and times stay the numbers that Arrow holds, which is also much quicker."""
    values: list[Any] = array.cast(_plain_type(array.type)).to_pylist()
    return values


def plain_array(values: Iterable[Any], arrow_type: pa.DataType) -> pa.Array:
    return pa.array(values, _plain_type(arrow_type)).cast(arrow_type)


def constant_at(rows: pa.Table, column: Column, index: int) -> Constant:
    [value] = plain_values(rows[column.stored].slice(index, 1))
    exact = rows[column.exact][index].as_py() if column.exact in rows.column_names else b""
    return Constant(format(value, "f") if isinstance(value, Decimal) else value, exact)


def constant_value(column: Column, constant: Constant) -> Any:
    """As `plain_values` would give it."""
    if column.kind is Kind.DECIMAL and isinstance(constant.value, str):
        return Decimal(constant.value)
    return constant.value


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Only columns of bytes may be missing from some of the tables; there they are empty."""
    names = dict.fromkeys(name for table in tables for name in table.column_names)
    return pa.concat_tables(with_columns(table, list(names)) for table in tables)


def with_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Just these columns, in this order. One that is missing holds empty bytes."""
    present = table.column_names
    if present == names:
        return table
    missing = set(names).difference(present)
    empty = pa.repeat(pa.scalar(b"", pa.large_binary()), len(table)) if missing else None
    return pa.table({name: empty if name in missing else table[name] for name in names})


def filler(columns: Sequence[Column], rows: int) -> pa.Table:
    """Rows whose values mean nothing."""
    return pa.table({column.stored: pa.repeat(blank(column), rows) for column in columns})


def blank(column: Column) -> pa.Scalar:
    nothing = b"" if pa.types.is_large_binary(column.arrow_type) else 0
    return plain_array([None if column.nullable else nothing], column.arrow_type)[0]


def packed(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def unpacked(data: bytes) -> pa.Table:
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)
    return table


def _plain_type(arrow_type: pa.DataType) -> pa.DataType:
    if pa.types.is_temporal(arrow_type):
        return pa.int32() if pa.types.is_date32(arrow_type) else pa.int64()
    return arrow_type
