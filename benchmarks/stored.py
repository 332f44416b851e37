"""The table that binhouse keeps behind a view."""

from dataclasses import dataclass

from binhouse.query import open_reader, site_of
from binhouse.standing import read_standing
from storage import sql


@dataclass(frozen=True)
class StoredTable:
    name: str
    """With its database."""
    definition: str
    columns: dict[str, str]
    """The stored name for each of MySQL's."""

    @property
    def database(self) -> str:
        return self.name.partition(".")[0]

    @property
    def renamed(self) -> str:
        return ", ".join(f"{stored} AS {sql.name(name)}" for name, stored in self.columns.items())


def stored_table(store: str, view: str) -> StoredTable:
    site = site_of(store)
    with open_reader(store) as read:
        shown = read_standing(read, site).holdings.catalog.shown
        [table] = [table for name, table in shown.items() if str(name) == view]
        name = site.table(table.stored)
        definition = b"".join(read(f"SHOW CREATE TABLE {name}", "TSVRaw")).decode()
    return StoredTable(name, definition, {c.name: c.stored for c in table.definition.columns})
