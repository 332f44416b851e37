"""How a stored table is sorted, partitioned and indexed.

Rows replace each other if their sorting keys are equal. Under `order_by` or `partition_by` that
key is MySQL's, and each column that those read. A row that changes one of them leaves a tombstone
under its old values, in its old partition. As all those columns are in the key, a query that skips
parts by them skips a row together with its tombstone.
"""

import re

from changes.catalog import Table
from changes.errors import TableFault
from changes.messages import ROW
from changes.schema import Column, Definition, Kind
from storage import expressions, sql
from storage.site import Site

SLOT = "_slot"
"""0 once folded, else the partition of the row's commit. See `storage.store`."""
HASH = "_hash"
"""Keyless tables only: finds the rows that equal a given one."""
FIRST_OWN_PARTITION = 1 << 16
"""The partitions of `partition_by` have numbers above those of slots."""

_INDEX = re.compile(r"(.+)\s+(TYPE\s+\w+.*)", re.IGNORECASE | re.DOTALL)


def column_names(columns: list[Column] | tuple[Column, ...]) -> list[str]:
    """Each column, followed by the one that keeps what it cannot hold."""
    return [name for column in columns for name in (column.stored, column.exact) if name]


def row_key(definition: Definition) -> list[str]:
    if definition.keyless:
        return [HASH, ROW]
    return column_names([definition.by_stored[stored] for stored in definition.key])


def placing_columns(table: Table) -> list[str]:
    """Those that decide where a row is, beside its key."""
    texts = (*table.settings.order_by, table.settings.partition_by)
    return [column.stored for column in expressions.mentioned(table.definition, texts)]


def clauses(site: Site, table: Table) -> str:
    definition, settings = table.definition, table.settings
    order = [expressions.translated(site, definition, text) for text in settings.order_by]
    order += [*row_key(definition), *placing_columns(table)]
    partition = SLOT
    if settings.partition_by:
        # In the sorting key too, it fails for a bad row as that is staged, not as it is folded.
        order.append(own := own_partition(site, table))
        partition = f"if({SLOT} = 0, {own}, {SLOT})"
    return f"PARTITION BY {partition} ORDER BY ({', '.join(dict.fromkeys(order))})"


def own_partition(site: Site, table: Table) -> str:
    value = expressions.translated(site, table.definition, table.settings.partition_by)
    return f"bitOr(sipHash64(toString(tuple({value}))), {FIRST_OWN_PARTITION})"


def is_slot(partition_id: str) -> bool:
    return 0 < int(partition_id) < FIRST_OWN_PARTITION


def indexes(site: Site, table: Table) -> list[str]:
    definition, found = table.definition, []
    for name, text in table.settings.indexes:
        if not (parts := _INDEX.fullmatch(expressions.enclosed(text))):
            raise TableFault(f"its index {name} needs the form 'note TYPE bloom_filter'")
        value = expressions.translated(site, definition, parts[1])
        found.append(f"INDEX {sql.name(name)} ({value}) {parts[2]}")
    if table.settings.order_by:  # Rows must still be found by their keys.
        first = row_key(definition)[0]
        kind = definition.by_stored[first].kind if first != HASH else Kind.INTEGER
        is_plain = kind in (Kind.INTEGER, Kind.TEXT, Kind.BYTES) and not any(
            definition.named(name) is definition.by_stored.get(first)
            for name, _ in table.settings.types
        )
        method = "bloom_filter(0.001)" if is_plain else "minmax"
        found.append(f"INDEX _key {first} TYPE {method} GRANULARITY 1")
    return found


def codecs(table: Table) -> dict[str, str]:
    """By stored name."""
    return {
        expressions.column_named(table.definition, name, "codecs").stored: (
            f" CODEC({expressions.enclosed(codec)})"
        )
        for name, codec in table.settings.codecs
    }
