"""Names foreign keys as the server does, and keeps them right when a table is renamed."""

import re
from collections.abc import Iterable
from dataclasses import replace

from changes.schema import Column, Definition, ForeignKey, Name
from ingest.ddl.constraints import Constraint, Reference
from ingest.ddl.session import Dialect, Unreadable

_GENERATED = "_ibfk_"


def added_keys(
    constraints: Iterable[Constraint],
    table: Name,
    definition: Definition,
    before: Iterable[ForeignKey],
    server: Dialect,
) -> list[ForeignKey]:
    """Generated names count on from the highest that the table had before the statement."""
    if definition.engine != "innodb":
        return []
    generated = re.compile(re.escape(table.table + _GENERATED) + "([1-9][0-9]*)")
    number = max((int(m[1]) for key in before if (m := generated.fullmatch(key.name))), default=0)
    keys = []
    for found in constraints:
        if not isinstance(found, Reference):
            continue
        if not found.name and server.mariadb and server.version >= (12, 1):
            raise Unreadable  # These name a key by its number alone.
        number += not found.name
        parent_columns = found.parent_columns
        if found.parent == table:
            parent_columns = tuple(column_of(definition, name).name for name in parent_columns)
        keys.append(
            ForeignKey(
                found.name or f"{table.table}{_GENERATED}{number}",
                tuple(column_of(definition, name).stored for name in found.columns),
                found.parent,
                parent_columns,
                found.on_delete,
                found.on_update,
            )
        )
    return keys


def with_keys(definition: Definition, keys: Iterable[ForeignKey]) -> Definition:
    return replace(definition, foreign_keys=tuple(sorted(keys, key=lambda key: key.name)))


def renamed_table(definition: Definition, old: Name, new: Name) -> Definition:
    """Names of the generated form follow the table, as do its references to itself."""

    def renamed(key: ForeignKey) -> ForeignKey:
        if re.match(re.escape(old.table + _GENERATED) + ".", key.name):
            key = replace(key, name=new.table + key.name.removeprefix(old.table))
        return replace(key, parent=new) if key.parent == old else key

    return with_keys(definition, map(renamed, definition.foreign_keys))


def column_of(definition: Definition, name: str) -> Column:
    if column := definition.named(name):
        return column
    raise Unreadable
