"""A request to read some rows from MySQL again. It goes from a target back to capture."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from changes.arrow import packed, unpacked

MOST_KEYS = 5000
_MOST_BYTES = 400_000
"""So that one fits a Kafka record."""


@dataclass(frozen=True)
class Repair:
    token: str
    """A commit that holds the rows names this in `repaired`."""
    stored: str
    packed_keys: bytes

    @property
    def keys(self) -> pa.Table:
        """The table's key columns, as in `Rows`."""
        return unpacked(self.packed_keys)


def count_answered(tokens: Sequence[str], repaired: Collection[str]) -> int:
    """Capture repairs in the order asked, so an answer to one is one to all before it."""
    return max((i + 1 for i, token in enumerate(tokens) if token in repaired), default=0)


def repairs_of(stored: str, keys: pa.Table) -> Iterator[Repair]:
    data = packed(keys) if len(keys) <= MOST_KEYS else None
    if data is not None and len(data) <= _MOST_BYTES:
        yield Repair(secrets.token_hex(8), stored, data)
    else:
        for half in keys[: len(keys) // 2], keys[len(keys) // 2 :]:
            yield from repairs_of(stored, half)
