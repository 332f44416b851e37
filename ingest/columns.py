"""Cells to Arrow columns. The binlog and the copy share these builders, so their values agree."""

import ipaddress
import uuid
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from changes.errors import TableFault
from changes.schema import FIRST_DAY, Column, Kind
from ingest.charsets import Charsets
from ingest.kernels import temporal
from ingest.kernels.core import NULL, Cells, Int64s, Strings
from ingest.kernels.decimals import decimal_words, decimal_words_from_text
from ingest.kernels.images import Images
from ingest.kernels.json_text import json_text
from ingest.kernels.numbers import bit_fields, integers, set_texts
from ingest.kernels.text import gather

UNREAD_LABEL = "\uffff"
"""Begins a label that MySQL shows with `?` for some character, and that no row has spelled out."""

MOST_CELLS = 4 << 20
"""How many values are decoded at a time."""

_SRID_SIZE = 4


class Encoding(Enum):
    LOGGED = "in a rows event"
    SELECTED = "in a binary result set, with ENUM and SET as numbers and text unconverted"


class _Built(NamedTuple):
    values: NDArray[Any] | Strings
    exact: Strings | None = None


_Builder = Callable[[Cells], _Built]


class ColumnBuilders:
    """Making one may query the source. Using it never does, and any thread may."""

    def __init__(self, columns: Sequence[Column], encoding: Encoding, charsets: Charsets) -> None:
        self._columns = [(c, c.arrow_type, _builder(c, encoding, charsets)) for c in columns]

    def build(self, data: NDArray[np.uint8], images: Images, rows: int) -> dict[str, pa.Array]:
        arrays, exact = {}, {}
        has_nulls = (images.sizes[:, :rows] == NULL).any(axis=1)
        for i, (column, arrow_type, builder) in enumerate(self._columns):
            cells = Cells(data, images.starts[i, :rows], images.sizes[i, :rows])
            valid = None
            if has_nulls[i]:
                if not column.nullable:
                    raise TableFault(f"the NOT NULL column {column.name} holds a NULL")
                valid = np.packbits(cells.sizes != NULL, bitorder="little")
            built = builder(cells)
            arrays[column.stored] = _array(arrow_type, rows, valid, built.values)
            if built.exact is not None:
                exact[f"{column.stored}_exact"] = _array(pa.large_binary(), rows, None, built.exact)
        return arrays | exact


def _array(
    arrow_type: pa.DataType, rows: int, valid: NDArray[Any] | None, values: NDArray[Any] | Strings
) -> pa.Array:
    buffers = values if isinstance(values, Strings) else [values]
    return pa.Array.from_buffers(
        arrow_type, rows, [None if b is None else pa.py_buffer(b) for b in (valid, *buffers)]
    )


def _builder(column: Column, encoding: Encoding, charsets: Charsets) -> _Builder:
    logged = encoding is Encoding.LOGGED
    match column.kind:
        case Kind.INTEGER | Kind.FLOAT | Kind.DOUBLE:
            word = f"i{column.arrow_type.byte_width}"
            return lambda cells: _Built(
                integers(cells, not column.unsigned).astype(word, copy=False)
            )
        case Kind.YEAR:
            return lambda cells: _years(cells, 1900 if logged else 0)
        case Kind.BIT:
            word = f"i{column.arrow_type.byte_width}"
            return lambda cells: _Built(bit_fields(cells).astype(word, copy=False))
        case Kind.DECIMAL:
            words = decimal_words if logged else decimal_words_from_text
            return lambda cells: _Built(words(cells, column.length, column.scale))
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP:
            return lambda cells: _moments(cells, column, logged)
        case Kind.TIME:
            times = temporal.logged_times if logged else temporal.selected_times
            return lambda cells: _Built(times(cells))
        case Kind.TEXT:
            decode = charsets.decoder(column.charset)
            return lambda cells: _Built(*decode(cells))
        case Kind.ENUM | Kind.SET:
            return _Labels(column).build
        case Kind.JSON if logged:
            return lambda cells: _Built(json_text(cells))
        case Kind.GEOMETRY:
            return _geometries
        case Kind.IDENTIFIER if logged:
            return lambda cells: _identifiers(cells, column.data_type)
        case _:
            # The binlog leaves off the zero bytes that pad BINARY(n).
            padded = column.length if column.data_type == "binary" else 0
            return lambda cells: _Built(gather(cells, pad_to=padded))


def _years(cells: Cells, base: int) -> _Built:
    years = integers(cells, False)
    return _Built(np.where(years, years + base, 0).astype(np.uint16))


def _moments(cells: Cells, column: Column, logged: bool) -> _Built:
    if logged and column.kind is Kind.TIMESTAMP:
        values = temporal.logged_timestamps(cells)
        packed, impossible = values.copy(), values == 0
        values[impossible] = FIRST_DAY * temporal.DAY
    else:
        in_log = temporal.logged_dates if column.kind is Kind.DATE else temporal.logged_datetimes
        packed = (in_log if logged else temporal.selected_datetimes)(cells)
        values, impossible = temporal.instants(packed)
    if column.kind is Kind.DATE:
        days, length = (values // temporal.DAY).astype(np.int32), len("0000-00-00")
    else:
        days, length = None, len("0000-00-00 00:00:00") + column.scale + (column.scale > 0)
    exact = _texts_where(
        impossible & (cells.sizes >= 0), packed, lambda p: temporal.packed_text(p)[:length]
    )
    return _Built(values if days is None else days, exact)


def _geometries(cells: Cells) -> _Built:
    shapes = gather(cells, skip=_SRID_SIZE)
    srids = integers(cells._replace(sizes=np.minimum(cells.sizes, np.int32(_SRID_SIZE))), False)
    return _Built(shapes, _texts_where(srids != 0, srids, str))


def _identifiers(cells: Cells, data_type: str) -> _Built:
    size = 4 if data_type == "inet4" else 16
    raw = gather(cells._replace(sizes=np.maximum(cells.sizes, np.int32(0))), pad_to=size)
    spell = _IDENTIFIER_SPELLINGS[data_type]
    data = raw.data.tobytes()
    return _Built(_strings([spell(data[at : at + size]) for at in range(0, len(data), size)]))


def _inet6_text(raw: bytes) -> str:
    """MariaDB shortens even one zero group, and prints an embedded IPv4 address with dots."""
    groups = [f"{int.from_bytes(raw[at : at + 2]):x}" for at in range(0, 16, 2)]
    if raw[:10] == bytes(10) and (groups[5] == "ffff" or (groups[5] == "0" and groups[6] != "0")):
        return f"::{'ffff:' * (groups[5] == 'ffff')}{ipaddress.IPv4Address(raw[12:])}"
    text = f":{':'.join(groups)}:"
    for run in range(8, 0, -1):
        if (zeros := ":" + "0:" * run) in text:
            before, _, after = text.partition(zeros)
            return f"{before[1:]}::{after[:-1]}"
    return text[1:-1]


_IDENTIFIER_SPELLINGS: dict[str, Callable[[bytes], str]] = {
    "uuid": lambda raw: str(uuid.UUID(bytes=raw)),
    "inet4": lambda raw: str(ipaddress.IPv4Address(raw)),
    "inet6": _inet6_text,
}


class _Labels:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._unread = [i for i, label in enumerate(column.labels) if label[:1] == UNREAD_LABEL]
        self._members = _strings(column.labels)
        self._choices = pa.array(["", *column.labels], pa.large_binary())

    def build(self, cells: Cells) -> _Built:
        numbers = integers(cells, False)
        labels, is_set = self._column.labels, self._column.kind is Kind.SET
        for i in self._unread:
            if (numbers >> i & 1 if is_set else numbers == i + 1).any():
                raise TableFault(
                    f"{self._column.name} now holds a label that MySQL lists only as"
                    f" {labels[i][1:]!r}; a row has to be read to learn its spelling"
                )
        if is_set:
            texts = set_texts(numbers, self._members)
        elif len(numbers) and not 0 <= numbers.min() <= numbers.max() <= len(labels):
            raise TableFault(f"the ENUM column {self._column.name} holds a label that it lacks")
        else:
            texts = _strings_of(self._choices.take(numbers))
        if "" not in labels:
            return _Built(texts)
        unclear = numbers >> labels.index("") & 1 == 1 if is_set else numbers == 0
        return _Built(
            texts, _texts_where(unclear & (cells.sizes >= 0), numbers, lambda n: str(n % 2**64))
        )


def _texts_where(
    chosen: NDArray[np.bool_], numbers: Int64s, spell: Callable[[int], str]
) -> Strings | None:
    """Each distinct number is spelled once: a table with one zero date tends to have many."""
    if not chosen.any():
        return None
    distinct, which = np.unique(numbers[chosen], return_inverse=True)
    indices = np.zeros(len(numbers), np.int64)
    indices[chosen] = which + 1
    texts = pa.array(["", *map(spell, distinct.tolist())], pa.large_binary())
    return _strings_of(pc.take(texts, indices))


def _strings(texts: Sequence[str]) -> Strings:
    return _strings_of(pa.array(texts, pa.large_binary()))


def _strings_of(array: pa.Array) -> Strings:
    _, offsets, data = array.buffers()
    return Strings(np.frombuffer(offsets, np.int64, len(array) + 1), np.frombuffer(data, np.uint8))
