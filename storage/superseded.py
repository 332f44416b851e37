"""Leaves out the rows that a later one of the same batch replaces.

ClickHouse would do that as it inserts, but it copies every row value by value to do so, which
takes as long as the rest of the insert.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from changes.messages import VERSION


def without_superseded(rows: pa.Table, key: Sequence[str]) -> pa.Table:
    groups, count = _numbered(rows[key[0]].combine_chunks())
    for name in key[1:]:
        if count < len(rows):
            values, distinct = _numbered(rows[name].combine_chunks())
            groups, count = _numbered(pa.array(groups.astype(np.int64) * distinct + values))
    if count == len(rows):
        return rows
    versions, newest = rows[VERSION].to_numpy(), np.zeros(count, np.uint64)
    np.maximum.at(newest, groups, versions)
    return rows.filter(pa.array(newest[groups] == versions))


def _numbered(values: pa.Array) -> tuple[NDArray[np.int32], int]:
    """Equal values get the same number. Also returns how many numbers there are."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.indices.to_numpy(), len(encoded.dictionary)
