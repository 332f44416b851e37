"""Kernel inputs: made up, damaged, or as MySQL wrote them to its binlog."""

import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ingest.kernels.core import NULL, Cells

_WRITE_ROWS, _UPDATE_ROWS, _PARTIAL_UPDATE_ROWS = 30, 31, 39
_HEADER, _CHECKSUM = 19, 4


def cells_of(values):
    """None is NULL. The last cell ends with the buffer, where reading on is an error."""
    sizes = np.array([NULL if value is None else len(value) for value in values], np.int32)
    data = np.frombuffer(bytearray().join(value or b"" for value in values), np.uint8)
    return Cells(data, sizes.clip(0).cumsum(dtype=np.int32) - sizes.clip(0), sizes)


def values_of(strings):
    data, offsets = strings.data.tobytes(), strings.offsets.tolist()
    assert offsets[0] == 0 and offsets[-1] == len(data)
    return [data[offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)]


def damaged(values, count):
    """Values with a few bytes changed, and sometimes cut short."""
    chance = random.Random(0)
    for _ in range(count):
        value = bytearray(chance.choice(values))
        for _ in range(chance.randint(1, 3)):
            byte = chance.choice([0, 0xFF, chance.randrange(16), chance.randrange(256)])
            value[chance.randrange(len(value))] = byte
        yield bytes(value[: chance.randrange(len(value))] if chance.random() < 0.2 else value)


class Logged(NamedTuple):
    value: bytes
    is_diff: bool


class BinlogTail:
    """Reads the new values of a table `(id INT PRIMARY KEY, v … NOT NULL)` from the binlog file.

    It shares no code with the reader under test.
    """

    def __init__(self, cursor):
        cursor.execute("SELECT @@log_bin_basename")
        folder = Path(cursor.fetchone()[0]).parent
        cursor.execute("SHOW BINARY LOG STATUS")
        name, self._offset, *_ = cursor.fetchone()
        self._file = folder / name

    def read(self, size=None):
        """What was logged since the last call. Without `size`, values have a four-byte length."""
        with self._file.open("rb") as file:
            file.seek(self._offset)
            log = file.read()
        self._offset += len(log)
        found, at = [], 0
        while at < len(log):
            kind, end = log[at + 4], at + int.from_bytes(log[at + 9 : at + 13], "little")
            if kind in (_WRITE_ROWS, _UPDATE_ROWS, _PARTIAL_UPDATE_ROWS):
                found += _new_values(kind, log[at + _HEADER : end - _CHECKSUM], size)
            at = end
        return found


def _new_values(kind, body, size):
    # Table id, flags, extra data, the number of columns, and a bitmap for each image.
    at = 8 + int.from_bytes(body[8:10], "little") + 1 + (1 if kind == _WRITE_ROWS else 2)
    while at < len(body):
        is_diff = False
        if kind != _WRITE_ROWS:
            _, at = _image(body, at, size)
        if kind == _PARTIAL_UPDATE_ROWS:
            has_bitmap = body[at]
            is_diff = bool(has_bitmap and body[at + 1])
            at += 1 + has_bitmap
        value, at = _image(body, at, size)
        yield Logged(value, is_diff)


def _image(body, at, size):
    at += 1 + 4  # The NULL bitmap and the id.
    if size is None:
        at, size = at + 4, int.from_bytes(body[at : at + 4], "little")
    return body[at : at + size], at + size
