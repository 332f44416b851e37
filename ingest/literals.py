"""Values, as `plain_values` gives them, in MySQL's SQL."""

from datetime import datetime, timedelta
from typing import Any

from changes.schema import Column, Kind

_EPOCH = datetime(1970, 1, 1)

SPELLABLE = frozenset(Kind) - {Kind.FLOAT, Kind.DOUBLE, Kind.JSON, Kind.GEOMETRY, Kind.VECTOR}
"""The kinds for which `column = literal` finds the value."""


def literal(column: Column, value: Any) -> str:
    """For a session whose time zone is UTC."""
    match column.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT:
            return str(int(value))
        case Kind.DECIMAL:
            return format(value, "f")
        case Kind.DATE:
            return f"'{(_EPOCH + timedelta(days=value)).date().isoformat()}'"
        case Kind.DATETIME | Kind.TIMESTAMP:
            return f"'{(_EPOCH + timedelta(microseconds=value)).isoformat(' ')}'"
        case Kind.TIME:
            seconds, fraction = divmod(abs(value), 10**6)
            clock = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
            return f"'{'-' * (value < 0)}{clock}'"
        case Kind.BYTES:
            return f"X'{value.hex()}'"
        case Kind.TEXT:
            text = f"CONVERT(_utf8mb4 X'{value.hex()}' USING {column.charset})"
            return f"{text} COLLATE {column.collation}"
        case _:
            return f"_utf8mb4 X'{value.hex()}'"
