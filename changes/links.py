"""Foreign keys that act on rows, and when it is certain which rows they act on.

MySQL before 9.6 does not log what a foreign key does. The applier works it out; capture has the
child copied again wherever the applier could not be certain.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from changes.catalog import Table
from changes.schema import Action, Column, ForeignKey, Kind, Name

UUID = r"^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$"
"""Under a collation, only text of this form is matched in the store."""
PRINTABLE = r"^[!-~]*$"
"""Other text than this may equal a UUID under a collation: by accents, width or padding."""

_PLAIN_COLLATION = re.compile(
    r"[a-z0-9]+_(bin|(general|swedish|unicode|unicode_520|0900_a[is]|uca1400_a[is])_c[is])"
)


@dataclass(frozen=True)
class Link:
    child: Table
    key: ForeignKey
    parent: Table | None
    """None if nothing is known of it."""

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.child.definition.by_stored[stored] for stored in self.key.columns)

    @cached_property
    def parent_columns(self) -> tuple[Column, ...]:
        """Empty unless all of them are known."""
        if self.parent is None:
            return ()
        found = tuple(filter(None, map(self.parent.definition.named, self.key.parent_columns)))
        return found if len(found) == len(self.key.columns) else ()

    def action(self, deletes: bool) -> Action:
        return self.key.on_delete if deletes else self.key.on_update

    def is_certain(self, deletes: bool) -> bool:
        """Given that each `collated` column holds a UUID."""
        edits = not deletes or self.key.on_delete is Action.SET_NULL
        if edits and any(column.generated for column in self.child.definition.columns):
            return False
        return bool(self.parent_columns) and all(map(_alike, self.columns, self.parent_columns))


def links_by_parent(tables: Iterable[Table]) -> dict[Name, list[Link]]:
    """Among tables of distinct names."""
    by_name = {table.name: table for table in tables}
    links: dict[Name, list[Link]] = {}
    for child in by_name.values():
        for key in child.definition.foreign_keys:
            if key.acts:
                links.setdefault(key.parent, []).append(Link(child, key, by_name.get(key.parent)))
    return links


def referenced_columns(links: Iterable[Link]) -> set[str]:
    """The stored names, in their parent."""
    return {column.stored for link in links for column in link.parent_columns}


def collated(column: Column) -> bool:
    """Whether values with different bytes can be equal."""
    exact = column.collation.endswith(("_0900_bin", "_nopad_bin")) and not column.exact
    return column.kind is Kind.TEXT and not exact


def ignores_case(column: Column) -> bool:
    return column.kind is Kind.TEXT and column.collation.endswith("_ci")


def _alike(one: Column, other: Column) -> bool:
    if one.kind is Kind.TEXT:
        plain = not collated(one) or _PLAIN_COLLATION.fullmatch(one.collation)
        return one.collation == other.collation and bool(plain) and other.kind is Kind.TEXT
    same = (one.data_type, one.unsigned, one.scale, one.labels)
    return (
        same == (other.data_type, other.unsigned, other.scale, other.labels)
        and (one.length == other.length or one.data_type == "varbinary")
        and one.kind not in (Kind.FLOAT, Kind.DOUBLE)
    )
