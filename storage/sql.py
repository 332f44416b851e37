"""Names, values and types in ClickHouse's SQL. Nothing from MySQL enters a statement otherwise."""

import struct
from collections.abc import Mapping
from datetime import datetime, timedelta

from changes.schema import Column, Constant, Kind

_EPOCH = datetime(1970, 1, 1)


def name(*parts: str) -> str:
    return ".".join("`" + part.replace("\\", "\\\\").replace("`", "\\`") + "`" for part in parts)


def text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def assignments(settings: Mapping[str, object]) -> str:
    return ", ".join(
        f"{setting} = {text(value) if isinstance(value, str) else value}"
        for setting, value in settings.items()
    )


def stored_type(column: Column) -> str:
    """Where ClickHouse has every type. VECTOR is stored as bytes; the views convert it."""
    return with_null(column, _stored_base_type(column))


def with_null(column: Column, base: str) -> str:
    nullable = f"Nullable({base})" if column.nullable else base
    return f"LowCardinality({nullable})" if column.kind in (Kind.ENUM, Kind.SET) else nullable


def stored_value(column: Column, constant: Constant) -> str:
    value = constant.value
    if value is None:
        literal = "NULL"
    elif isinstance(value, bytes):
        literal = hex_bytes(value)
    elif isinstance(value, str):
        literal = text(value)
    elif column.kind in (Kind.FLOAT, Kind.DOUBLE):
        literal = f"reinterpretAsFloat64({hex_bytes(struct.pack('<d', value))})"
    elif column.kind is Kind.DATE:
        literal = text((_EPOCH + timedelta(days=value)).date().isoformat())
    elif column.kind in (Kind.DATETIME, Kind.TIMESTAMP):
        literal = text((_EPOCH + timedelta(microseconds=value)).isoformat(" "))
    else:
        literal = str(value)
    return f"CAST({literal} AS {with_null(column, _stored_base_type(column))})"


def hex_bytes(value: bytes) -> str:
    return f"unhex('{value.hex()}')"


def _stored_base_type(column: Column) -> str:
    match column.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT:
            return str(column.arrow_type).replace("uint", "UInt").replace("int", "Int")
        case Kind.DECIMAL:
            return f"Decimal({column.length}, {column.scale})"
        case Kind.FLOAT:
            return "Float32"
        case Kind.DOUBLE:
            return "Float64"
        case Kind.DATE:
            return "Date32"
        case Kind.DATETIME | Kind.TIMESTAMP:
            return f"DateTime64({column.scale}, 'UTC')"
        case Kind.TIME:
            return "Int64"
        case _:
            return "String"
