"""One table's rows as its view has them: as fingerprints, keys or values.

The view lacks the companions, which hold what a type cannot. So each row that has one is taken
away again in the form that the view gives it (it counts -1), and added in full from the view of
versions. If the two views disagree on such a row, the counts do not cancel, and it differs.
"""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binhouse.verify import row_checksum
from binhouse.verify.fields import Field
from binhouse.verify.layout import LONGEST_CELL, Key, Layout, State
from binhouse.verify.mirror import Mirror
from binhouse.verify.pairing import VIEW
from binhouse.verify.ranges import Range
from binhouse.verify.tables import SourceColumn
from binhouse.verify.tally import Fingerprints
from changes.messages import SIGN, VERSION
from changes.schema import Kind
from storage import sql

# ClickHouse takes 256 KiB of SQL by default, and these conditions are in a query twice.
_CHECKSUMS_AT_ONCE = 10_000
_CONDITION_BYTES = 30_000

_NEEDS_FINAL = "its exact values need a ClickHouse user with readonly = 0 or 2, not 1"

_COUNTED = np.dtype([("fingerprint", "<u8"), ("count", "i1")])


class ViewRows:
    def __init__(self, mirror: Mirror, layout: Layout) -> None:
        self._mirror, self._layout, self._pairing = mirror, layout, layout.pairing
        self._names = {
            p.name: f"CAST({_qualified(p.name)} AS {p.type})" if p.converted else _qualified(p.name)
            for p in self._pairing.columns
        }
        self._key_checksum = row_checksum.in_clickhouse(layout.key)
        self._has_companion = " OR ".join(
            f"{_qualified(name)} != ''" for name in layout.companions.values()
        )

    def uses_companions(self) -> bool:
        versions = self._from(versions=True, where=self._has_companion)
        return bool(self._has_companion and self._mirror.rows(f"SELECT 1 {versions} LIMIT 1"))

    def fingerprints(
        self, within: Range, companions: bool
    ) -> Generator[tuple[Fingerprints, NDArray[np.int8]], None, None]:
        rest = row_checksum.in_clickhouse(self._layout.rest)
        fingerprint = f"toUInt64({self._key_checksum}) * {1 << 32} + {rest}"
        rows = self._current(within.condition(self._bound), companions)
        data = b""
        for piece in self._mirror.stream(
            f"SELECT toUInt64({fingerprint}), toInt8(_count) FROM ({rows})", "RowBinary"
        ):
            data += piece
            counted = np.frombuffer(data, _COUNTED, len(data) // _COUNTED.itemsize)
            yield counted["fingerprint"], counted["count"]
            data = data[counted.nbytes :]

    def keys(self, within: Range, checksums: Collection[int]) -> set[Key]:
        rows = self._current(within.condition(self._bound), companions=True)
        return self._keys(rows, checksums)

    def keys_written(self, within: Range, checksums: Collection[int], since: int) -> set[Key]:
        """Those that were inserted, updated or deleted after the commit of that version."""
        return self._keys(self._written(within.condition(self._bound), since), checksums)

    def states(self, keys: Collection[Key]) -> dict[Key, State]:
        rows = defaultdict(set)
        for where, checksums in self._lookups(keys):
            found = self._select(self._layout.fields, self._current(where, True), checksums)
            for count, checksum, *cells in found:
                rows[self._layout.key_of(checksum, tuple(cells))].add((tuple(cells), count))
        return {key: frozenset(rows[key]) for key in keys}

    def written(self, keys: Collection[Key], since: int) -> set[Key]:
        found = (
            self._keys(self._written(where, since), sums) for where, sums in self._lookups(keys)
        )
        return set().union(*found)

    def _keys(self, rows: str, checksums: Collection[int]) -> set[Key]:
        found = self._select(self._layout.key, rows, checksums)
        return {Key(checksum, tuple(cells)) for _, checksum, *cells in found}

    def _select(self, fields: list[Field], rows: str, checksums: Collection[int]) -> Iterator[Any]:
        cells = ", ".join(f"{self._cell(field)} AS _f{i}" for i, field in enumerate(fields))
        listed = list(map(str, checksums))
        for at in range(0, len(listed), _CHECKSUMS_AT_ONCE):
            yield from self._mirror.rows(
                f"SELECT sum(_count) AS _sum, {self._key_checksum} AS _checksum, {cells}"
                f" FROM ({rows})"
                f" WHERE _checksum IN ({','.join(listed[at : at + _CHECKSUMS_AT_ONCE])})"
                " GROUP BY ALL HAVING _sum != 0"
            )

    def _cell(self, field: Field) -> str:
        value = f"CAST({field.in_clickhouse} AS Nullable(String))"
        if not self._layout.is_shortened(field):
            return value
        short = f"concat(left({value}, {LONGEST_CELL}), length({value}), ':', CRC32({value}))"
        return f"if(length({value}) > {LONGEST_CELL}, {short}, {value})"

    def _lookups(self, keys: Collection[Key]) -> Iterator[tuple[str, set[int]]]:
        """Conditions that spare ClickHouse most of the table, each with the keys that it admits."""
        first = self._pairing.table.key[0] if self._pairing.table.key else None
        if first is None or first.kind not in (Kind.INTEGER, Kind.BYTES, Kind.TEXT):
            yield "TRUE", {key.checksum for key in keys}
            return
        literals, checksums, size = set(), set(), 0
        for done, key in enumerate(keys, 1):
            value = key.cells[0] or b""
            literal = str(int(value)) if first.kind is Kind.INTEGER else sql.hex_bytes(value)
            literals.add(literal)
            checksums.add(key.checksum)
            size += len(literal) + len(str(key.checksum))
            if size > _CONDITION_BYTES or done == len(keys):
                listed = f"{self._names[first.name]} IN ({','.join(literals)})"
                yield listed if size < 2 * _CONDITION_BYTES else "TRUE", checksums
                literals, checksums, size = set(), set(), 0

    def _bound(self, column: SourceColumn, value: str) -> tuple[str, str]:
        is_bytes = column.kind is Kind.BYTES
        return self._names[column.name], f"unhex('{value}')" if is_bytes else str(int(value))

    def _current(self, where: str, companions: bool) -> str:
        rows = f"SELECT {self._columns(None)}, 1 AS _count {self._from(False, where)}"
        if not (companions and self._has_companion):
            return rows
        # Under readonly = 1 these settings are ignored without a word.
        ignored = f"throwIf(({self._has_companion}) AND NOT getSetting('final'), '{_NEEDS_FINAL}')"
        where = f"{where} AND {self._ours(SIGN)} > 0 AND ({self._has_companion}) AND NOT {ignored}"
        return (
            f"{rows} UNION ALL (SELECT {self._columns('_count > 0')}, arrayJoin([1, -1]) AS _count"
            f" {self._from(True, where)} SETTINGS final = 1,"
            " do_not_merge_across_partitions_select_final = 0)"
        )

    def _written(self, where: str, since: int) -> str:
        where = f"{where} AND {self._ours(VERSION)} > {since}"
        return f"SELECT {self._columns('TRUE')}, 1 AS _count {self._from(True, where)}"

    def _columns(self, with_companions_if: str | None) -> str:
        columns = [f"{name} AS _c{i}" for i, name in enumerate(self._names.values())]
        for i, name in self._layout.companions.items():
            exact = f"if({with_companions_if}, {_qualified(name)}, '')"
            columns.append(f"{exact if with_companions_if else sql.text('')} AS _e{i}")
        return ", ".join(columns)

    def _from(self, versions: bool, where: str) -> str:
        pairing = self._pairing
        view, own = sql.name(*(pairing.versions if versions else pairing.view)), "TRUE"
        if pairing.origin_column and not versions:
            own = f"{_qualified(pairing.origin_column)} = {sql.text(str(pairing.table.name))}"
        return f"FROM {view} AS {VIEW} WHERE {own} AND ({where})"

    def _ours(self, name: str) -> str:
        while any(paired.name == name for paired in self._pairing.columns):
            name += "_"
        return _qualified(name)


def _qualified(column: str) -> str:
    return f"{VIEW}.{sql.name(column)}"
