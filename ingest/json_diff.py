"""Turns MySQL's binary JSON diffs into the edits of `changes.json_edits`.

With `binlog_row_value_options = PARTIAL_JSON` an update logs a list of edits instead of the new
document. Each is an operation, a path and, unless it removes, a binary JSON value; path and value
have their length in front. The layout follows MySQL's sql-common/json_diff.cc.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgpack
import numpy as np

from changes.json_edits import Operation
from ingest.kernels.core import Cells, Malformed
from ingest.kernels.json_text import json_text

_LENGTH_SIZES = {0xFC: 2, 0xFD: 3, 0xFE: 8}


class _Edit(NamedTuple):
    operation: Operation
    path: bytes
    value: bytes


def json_edits(diffs: Sequence[bytes]) -> list[bytes]:
    """Each diff comes without its four-byte length."""
    edits_by_row = [list(_edits(diff)) for diff in diffs]
    values = _texts([edit.value for edits in edits_by_row for edit in edits])
    return [
        msgpack.packb([(edit.operation, edit.path, next(values)) for edit in edits])
        for edits in edits_by_row
    ]


def _edits(diff: bytes) -> Iterator[_Edit]:
    at = 0
    while at < len(diff):
        if diff[at] > Operation.REMOVE:
            raise Malformed(f"a JSON diff has the unknown operation {diff[at]}")
        operation, value = Operation(diff[at]), b""
        path, at = _field(diff, at + 1)
        if operation != Operation.REMOVE:
            value, at = _field(diff, at)
        yield _Edit(operation, path, value)


def _field(diff: bytes, at: int) -> tuple[bytes, int]:
    """A length as `net_store_length` writes it, then that many bytes."""
    size = diff[at] if at < len(diff) else 0
    start = at + 1 + _LENGTH_SIZES.get(size, 0)
    if size > 0xFA:
        size = int.from_bytes(diff[at + 1 : start], "little")
    if not 0 < size <= len(diff) - start:
        raise Malformed("a JSON diff is cut short")
    return diff[start : start + size], start + size


def _texts(values: list[bytes]) -> Iterator[bytes]:
    sizes = np.array([len(value) for value in values], np.int32)
    data = np.frombuffer(bytearray().join(values), np.uint8)
    strings = json_text(Cells(data, sizes.cumsum(dtype=np.int32) - sizes, sizes))
    text, offsets = strings.data.tobytes(), strings.offsets.tolist()
    return (text[offsets[i] : offsets[i + 1]] for i in range(len(values)))
