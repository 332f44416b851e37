"""The checksum of some fields of a row, in each engine's SQL.

It is the CRC-32 of their spellings with the byte FF between them, which UTF-8 never has. CONCAT_WS
leaves NULLs out, so the nullable fields come last, each after a field of its own that is FE.
MySQL's work is what limits the speed, and this form costs it least.
"""

from collections.abc import Sequence

from binhouse.verify.fields import Field

_SHORT_TEXTS = ("char", "varchar", "enum", "set")


def in_mysql(fields: Sequence[Field]) -> str:
    parts = []
    for field in _nullable_last(fields):
        part = f"CRC32({field.in_mysql})" if _is_summed_first(field) else field.in_mysql
        parts.append(f"X'FE', {part}" if field.nullable else part)
    separator = "_binary X'FF' COLLATE `binary`"  # Which keeps MySQL from converting the rest.
    return f"CRC32(CONCAT_WS({separator}, {', '.join(parts)}))" if parts else "0"


def in_clickhouse(fields: Sequence[Field]) -> str:
    parts = []
    for field in _nullable_last(fields):
        value = field.in_clickhouse
        part = f"toString(CRC32({value}))" if _is_summed_first(field) else value
        parts.append(rf"'\xFE', ifNull(concat('\xFF', {part}), '')" if field.nullable else part)
    text = r", '\xFF', ".join(parts)
    return f"CRC32(concat({text}, ''))" if parts else "0"


def _nullable_last(fields: Sequence[Field]) -> list[Field]:
    return sorted(fields, key=lambda field: field.nullable)


def _is_summed_first(field: Field) -> bool:
    """If it may hold any byte, or be long: past max_allowed_packet, CONCAT_WS gives NULL."""
    column = field.column
    is_short_text = column.data_type in _SHORT_TEXTS and column.charset != "binary"
    return field.is_string and (field.is_companion or not is_short_text)
