"""The last step of capture: nothing that is hidden or filtered out gets past here.

Before it, tables have MySQL's definitions. After it, they have those of the rows that are sent,
and MySQL's are in `Table.source`.
"""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from changes.catalog import Catalog, State, Table
from changes.links import links_by_parent, referenced_columns
from changes.messages import ABSENT, Presence
from changes.schema import Kind
from ingest.presence import presences, with_presences
from ingest.shaping.filters import filtered, matching, moved, new_keys
from ingest.shaping.masks import Masks
from ingest.shaping.settling import condition_of

Owe = Callable[[Table, pa.Table], None]
"""Takes the keys of rows that have to be read from MySQL."""


def unshaped(catalog: Catalog) -> Catalog:
    tables = {
        stored: replace(table, definition=table.source, source=None) if table.source else table
        for stored, table in catalog.tables.items()
    }
    return replace(catalog, tables=tables)


class Shaper:
    """For one catalog."""

    def __init__(self, catalog: Catalog, mask_key: bytes, owe: Owe) -> None:
        self._tables, self._masks, self._owe = catalog.tables, Masks(mask_key), owe
        links = links_by_parent((catalog.shown | catalog.followed).values())
        self._referenced = {
            table.stored: referenced_columns(links.get(name, ()))
            for name, table in catalog.followed.items()
        }
        self._conditions = {
            table.stored: condition_of(table.settings, table.definition)
            for table in catalog.followed.values()
        }
        shaped = {stored: self._table(table) for stored, table in catalog.tables.items()}
        self.catalog = replace(catalog, tables=shaped)

    def changes(self, tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
        shaped = {stored: self._changes(self._tables[stored], tables[stored]) for stored in tables}
        return {stored: rows for stored, rows in shaped.items() if len(rows)}

    def copied(self, stored: str, rows: pa.Table) -> pa.Table:
        if condition := self._conditions[stored]:
            rows = rows.filter(matching(condition, rows))
        return self._hide(self._tables[stored], rows)

    def _table(self, table: Table) -> Table:
        definition, settings = table.definition, table.settings
        left_out, keys = set(settings.excluded), definition.foreign_keys
        if table.state is State.WATCHED:
            needed = self._referenced[table.stored] or {definition.key[0]}
            left_out, keys = definition.by_stored.keys() - needed, ()
        if not (left_out or settings.masked or keys != definition.foreign_keys):
            return table
        columns = tuple(
            self._masks.column(column) if column.stored in settings.masked else column
            for column in definition.columns
            if column.stored not in left_out
        )
        key = tuple(stored for stored in definition.key if stored not in left_out)
        sent = replace(
            definition,
            columns=columns,
            key=key or (columns[0].stored,),
            foreign_keys=tuple(key for key in keys if not left_out.intersection(key.columns)),
        )
        return replace(table, definition=sent, source=definition)

    def _changes(self, table: Table, rows: pa.Table) -> pa.Table:
        if condition := self._conditions[table.stored]:
            rows, unknown = filtered(table, condition, rows, self._referenced[table.stored])
            if len(unknown):
                self._owe(table, unknown)
        by_stored = table.definition.by_stored
        masks_json = any(by_stored[stored].kind is Kind.JSON for stored in table.settings.masked)
        if (condition or masks_json) and ABSENT in rows.column_names:
            # The row that it moves may be one that has yet to be read, under its old key.
            if (chosen := moved(table, rows)).any():
                self._owe(table, new_keys(table, rows, chosen))
            rows = self._without_edits_to_masks(table, rows)
        return self._hide(table, rows)

    def _without_edits_to_masks(self, table: Table, rows: pa.Table) -> pa.Table:
        """A mask cannot be edited, so it stays as it is until the row has been read again."""
        columns = table.definition.columns
        presence = presences(rows, len(columns)).copy()
        is_masked = [column.stored in table.settings.masked for column in columns]
        edits = (presence == Presence.JSON_EDITS) & is_masked
        if not edits.any():
            return rows
        self._owe(table, new_keys(table, rows, edits.any(axis=1)))
        presence[edits] = Presence.ABSENT
        return with_presences(rows.drop_columns(ABSENT), presence)

    def _hide(self, table: Table, rows: pa.Table) -> pa.Table:
        sent = self.catalog.tables[table.stored]
        if sent.source is None:
            return rows
        columns, kept = table.definition.columns, sent.definition.by_stored
        arrays = dict(zip(rows.column_names, rows.columns, strict=True))
        for column in columns:
            if column.stored in table.settings.masked:
                exact = arrays.pop(column.exact or "", None)
                arrays[column.stored] = self._masks.values(column, rows[column.stored], exact)
            elif column.stored not in kept:
                arrays.pop(column.stored, None)
                arrays.pop(column.exact or "", None)
        if arrays.pop(ABSENT, None) is None:
            return pa.table(arrays)
        presence = presences(rows, len(columns))[:, [c.stored in kept for c in columns]]
        return with_presences(pa.table(arrays), presence)
