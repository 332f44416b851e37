"""What one store holds of a stream's catalog, given the tables that it has had to hold."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import msgpack

from changes.catalog import Catalog, State, Table
from changes.links import links_by_parent
from changes.plain import pack_catalog, unpack_catalog
from changes.schema import Name


@dataclass(frozen=True)
class Holdings:
    catalog: Catalog = field(default_factory=Catalog)
    held: dict[str, str] = field(default_factory=dict)
    """The catalog's tables that this store cannot follow, by stored name, with the reasons."""
    kept: dict[str, Table] = field(default_factory=dict)
    """What readers see in their place until a new copy is live."""

    @cached_property
    def tables(self) -> dict[str, Table]:
        """All that exist in the store."""
        return self.kept | {
            stored: table
            for stored, table in self.catalog.tables.items()
            if stored not in self.held and table.state is not State.WATCHED
        }

    @cached_property
    def shown(self) -> dict[Name, Table]:
        return {table.name: table for table in self.tables.values() if table.shown}

    @cached_property
    def followed(self) -> dict[str, Table]:
        return {t.stored: t for t in self.catalog.followed.values() if t.stored not in self.held}

    def wanted_copies(self) -> dict[Name, str]:
        followed = self.catalog.followed.values()
        return {
            table.name: self.held[table.stored] for table in followed if table.stored in self.held
        }

    def following(self, catalog: Catalog, also_held: dict[str, str], as_of: float) -> "Holdings":
        """The holdings under the next catalog, or under the same one with more tables held.

        `as_of` is that of the last commit, at which a table that is now held stays.
        """
        held = {s: reason for s, reason in (also_held | self.held).items() if s in catalog.tables}
        _hold_descendants(catalog, held)
        kept = {}
        for table in catalog.shown.values():
            if table.stored in held:
                own = self.tables.get(table.stored)
                if last := own if own and own.shown else self._last_shown(table.name, catalog):
                    settings = replace(
                        last.settings,
                        shown_as=table.settings.shown_as,
                        origin_column=table.settings.origin_column,
                    )
                    since = last.since if last.state is State.FROZEN else as_of
                    kept[last.stored] = replace(
                        last, name=table.name, state=State.FROZEN, since=since, settings=settings
                    )
        return Holdings(catalog, held, kept)

    def _last_shown(self, name: Name, catalog: Catalog) -> Table | None:
        table = self.shown.get(name)
        renamed = (
            table and table.stored in catalog.tables and catalog.tables[table.stored].name != name
        )
        return None if renamed else table

    def packed(self) -> bytes:
        kept = pack_catalog(Catalog(tables=self.kept))
        packed: bytes = msgpack.packb([pack_catalog(self.catalog), self.held, kept])
        return packed

    @staticmethod
    def unpacked(packed: bytes) -> "Holdings":
        catalog, held, kept = msgpack.unpackb(packed)
        return Holdings(unpack_catalog(catalog), held, unpack_catalog(kept).tables)


def _hold_descendants(catalog: Catalog, held: dict[str, str]) -> None:
    """Cascades are traced through the stored rows, and a held table's rows fall behind."""
    parents = [catalog.tables[stored] for stored in held if catalog.tables[stored].takes_changes]
    links = links_by_parent(catalog.followed.values()) if parents else {}
    while parents:
        parent = parents.pop()
        for link in links.get(parent.name, ()):
            if link.child.stored not in held:
                held[link.child.stored] = f"its foreign key depends on {parent.name}, which is held"
                parents.append(link.child)
