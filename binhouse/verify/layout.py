"""What is compared in a table's rows, and which part of that is the key."""

from collections.abc import Collection
from typing import NamedTuple

from binhouse.verify.fields import Field, fields_of
from binhouse.verify.pairing import Pairing

LONGEST_CELL = 256
"""A longer value, unless in a key, is read as that many bytes and then `length:checksum`."""

Cells = tuple[bytes | None, ...]
"""The spellings of some fields of one row."""


class Key(NamedTuple):
    checksum: int
    cells: Cells
    """All the row's, if the table has no key."""


State = frozenset[tuple[Cells, int]]
"""The rows that one side has under a key, and how often it has each."""


class Layout:
    def __init__(self, pairing: Pairing, versions_columns: Collection[str]) -> None:
        self.pairing = pairing
        self.companions = _companions(pairing, versions_columns)
        """The name of each column's companion in the view of versions, by the column's number."""
        self.fields: list[Field] = []
        for i, paired in enumerate(pairing.columns):
            exact = f"_e{i}" if i in self.companions else None
            self.fields += fields_of(paired.column, paired.in_mysql, f"_c{i}", exact, paired.type)
        self.keyless = not pairing.table.key
        self._key_places = [
            place
            for column in pairing.table.key
            for place, field in enumerate(self.fields)
            if field.column.name == column.name
        ] or list(range(len(self.fields)))
        self.key = [self.fields[place] for place in self._key_places]
        self.rest = [field for field in self.fields if field not in self.key]

    def is_shortened(self, field: Field) -> bool:
        return field.is_string and (self.keyless or field not in self.key)

    def key_of(self, checksum: int, cells: Cells) -> Key:
        return Key(checksum, tuple(cells[place] for place in self._key_places))

    def key_values(self, key: Key) -> dict[str, bytes]:
        """By MySQL's column name, without the companions. Empty if the table has no key."""
        pairs = () if self.keyless else zip(self.key, key.cells, strict=True)
        return {field.name: cell or b"" for field, cell in pairs if not field.is_companion}

    def show(self, field: Field, cell: bytes | None) -> str | None:
        if cell is None:
            return None
        if len(cell) <= LONGEST_CELL or not self.is_shortened(field):
            return field.show(cell)
        length, checksum = cell[LONGEST_CELL:].decode().split(":")
        return f"{field.show(cell[:LONGEST_CELL])}… ({length} bytes, CRC-32 {int(checksum):08x})"


def _companions(pairing: Pairing, versions_columns: Collection[str]) -> dict[int, str]:
    taken = {paired.name for paired in pairing.columns}
    found = {}
    for i, paired in enumerate(pairing.columns):
        name = f"{paired.name}_exact"
        while name in taken:
            name += "_"
        if name in versions_columns:
            found[i] = name
            taken.add(name)
    return found
