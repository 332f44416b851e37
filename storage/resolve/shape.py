"""A table's rows as Python tuples, and back."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import pyarrow as pa

from changes.arrow import constant_value, plain_array, plain_values, with_columns
from changes.catalog import Table
from changes.messages import ROW, Presence
from changes.schema import Column
from storage.arrangement import column_names, placing_columns

Row = tuple[Any, ...]

_FLOAT_BITS = {pa.float32(): pa.int32(), pa.float64(): pa.int64()}
_REMEMBERED_COMPLETIONS = 256


class Shape:
    """Floats are held as their bits, so that 0 and -0 stay apart, and decimals as their bytes,
    which are ten times quicker to make and to hash.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        definition = table.definition
        self.names = [*column_names(definition.columns), *[ROW] * definition.keyless]
        types = {column.stored: column.arrow_type for column in definition.columns}
        self.types = dict.fromkeys(self.names, pa.large_binary()) | types
        if definition.keyless:
            self.types[ROW] = pa.uint64()
        key_columns = [definition.by_stored[stored] for stored in definition.key]
        self.key_names = [ROW] if definition.keyless else column_names(key_columns)
        self.key = self.getter(self.key_names)
        hashed = definition.key if definition.keyless else ()
        self.sorting_key = self.getter([*hashed, *self.key_names, *placing_columns(table)])
        """Rows replace each other in the store if, and only if, this is the same."""
        self._places = [self.indices(column_names([column])) for column in definition.columns]
        self.completion = lru_cache(_REMEMBERED_COMPLETIONS)(self._completion)

    def indices(self, names: Iterable[str]) -> list[int]:
        return [self.names.index(name) for name in names]

    def getter(self, names: Sequence[str]) -> Callable[[Row], Row]:
        return _picker(self.indices(names))

    def rows(self, table: pa.Table) -> list[Row]:
        if not len(table):
            return []
        table = with_columns(table, self.names)
        columns = (self._values(table[name], self.types[name]) for name in self.names)
        return list(zip(*columns, strict=True))

    def arrow(self, rows: Sequence[Row], names: Sequence[str]) -> pa.Table:
        """`rows` hold just the named columns."""
        columns = zip(*rows, strict=True)
        return pa.table(
            {name: self._array(values, name) for name, values in zip(names, columns, strict=True)}
        )

    def defaults(self) -> Row:
        """Capture sees to it that one that is not known is not needed."""
        return tuple(
            value for column in self.table.definition.columns for value in self._default(column)
        )

    def _completion(self, presences: bytes) -> tuple[Callable[[Row], Row], list[int]]:
        """What picks a whole row from a partial one followed by its base, and where edits are."""
        picked, edited = list(range(len(self.names))), []
        for presence, places in zip(presences, self._places, strict=False):
            if presence == Presence.ABSENT:
                for place in places:
                    picked[place] += len(self.names)
            elif presence == Presence.JSON_EDITS:
                edited.append(places[0])
        return _picker(picked), edited

    def _default(self, column: Column) -> list[Any]:
        if column.default is None:
            return [None] * len(column_names([column]))
        array = plain_array([constant_value(column, column.default)], column.arrow_type)
        values = self._values(pa.chunked_array([array]), column.arrow_type)
        return values + [column.default.exact] * bool(column.exact)

    def _array(self, values: Sequence[Any], name: str) -> pa.Array:
        arrow_type = self.types[name]
        if arrow_type in _FLOAT_BITS:
            return pa.array(values, _FLOAT_BITS[arrow_type]).view(arrow_type)
        if pa.types.is_decimal(arrow_type):
            return pa.array(values, pa.binary(arrow_type.byte_width)).view(arrow_type)
        return plain_array(values, arrow_type)

    @staticmethod
    def _values(array: pa.ChunkedArray, arrow_type: pa.DataType) -> list[Any]:
        array = array.cast(arrow_type)
        if arrow_type in _FLOAT_BITS:
            return plain_values(array.combine_chunks().view(_FLOAT_BITS[arrow_type]))
        if pa.types.is_decimal(arrow_type):
            as_bytes = array.combine_chunks().view(pa.binary(arrow_type.byte_width))
            return plain_values(as_bytes.cast(pa.large_binary()))
        return plain_values(array)


def _picker(places: Sequence[int]) -> Callable[[Row], Row]:
    first, *more = places
    return itemgetter(first, *more) if more else itemgetter(slice(first, first + 1))
