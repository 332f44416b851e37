"""One table's rows as MySQL has them: as fingerprints, keys or values."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from pymysql.constants import COMMAND
from pymysql.err import raise_mysql_exception

from binhouse.verify import row_checksum
from binhouse.verify.fields import Field, mysql_literal
from binhouse.verify.layout import LONGEST_CELL, Cells, Key, Layout, State
from binhouse.verify.ranges import Range, in_mysql
from binhouse.verify.tally import Fingerprints
from changes.errors import Fatal
from ingest.mysql.connection import Connection, quoted

_KEYS_AT_ONCE = 500

# A packet's length and number, a marker, the bitmap of NULLs, and one BIGINT.
_ROW = np.dtype([("length", "<u2"), ("", "V4"), ("value", "<u8")])
_ROW_LENGTH = 10
_PACKETS_BEFORE_ROWS = 3
_ERROR, _END = 0xFF, 0xFE
_RECEIVE_BYTES = 1 << 20


class MysqlRows:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        pairing = layout.pairing
        self._from = f"FROM {quoted(pairing.table.name)} WHERE ({pairing.mysql_where})"
        self._key_checksum = row_checksum.in_mysql(layout.key)

    def fingerprints(self, connection: Connection, within: Range) -> Iterator[Fingerprints]:
        fingerprint = f"{self._key_checksum} << 32 | {row_checksum.in_mysql(self._layout.rest)}"
        where = within.condition(in_mysql)
        return _numbers(connection, f"SELECT {fingerprint} {self._from} AND {where}")

    def keys(self, connection: Connection, within: Range, checksums: Collection[int]) -> set[Key]:
        found = self._select(connection, self._layout.key, within.condition(in_mysql), checksums)
        return {Key(checksum, cells) for checksum, cells, _ in found}

    def states(
        self, connection: Connection, keys: Collection[Key], ranges: Iterable[Range]
    ) -> dict[Key, State]:
        """Keys that the index cannot be asked for are searched for in all of `ranges`."""
        indexed: dict[int, dict[Key, list[str]]] = defaultdict(dict)
        for key in keys:
            literals = self._literals(key)
            indexed[len(literals)][key] = literals
        unindexed = list(indexed.pop(0, ()))
        lookups = [(part.condition(in_mysql), unindexed) for part in ranges] if unindexed else []
        for literals_of in indexed.values():
            listed = list(literals_of)
            for at in range(0, len(listed), _KEYS_AT_ONCE):
                some = listed[at : at + _KEYS_AT_ONCE]
                lookups.append((self._any_of([literals_of[key] for key in some]), some))
        states: dict[Key, State] = dict.fromkeys(keys, frozenset())
        for where, wanted in lookups:
            checksums, rows = {key.checksum for key in wanted}, defaultdict(set)
            for checksum, cells, count in self._select(
                connection, self._layout.fields, where, checksums
            ):
                rows[self._layout.key_of(checksum, cells)].add((cells, count))
            states |= {key: frozenset(rows[key]) for key in rows.keys() & wanted}
        return states

    def is_indexed(self, key: Key) -> bool:
        return bool(self._literals(key))

    def _any_of(self, keys: list[list[str]]) -> str:
        """Not `(a, b) IN (…)`, which compares an ENUM with a number as text."""
        names = [quoted(column.name) for column in self._layout.pairing.table.key]
        by_start = defaultdict(list)
        for *start, last in keys:
            by_start[tuple(start)].append(last)
        choices = (
            "".join(f"{name} = {value} AND " for name, value in zip(names, start, strict=False))
            + f"{names[len(start)]} IN ({', '.join(lasts)})"
            for start, lasts in by_start.items()
        )
        return f"({' OR '.join(choices)})"

    def _literals(self, key: Key) -> list[str]:
        """For as many of the key's leading columns as have one."""
        values, literals = self._layout.key_values(key), []
        for column in self._layout.pairing.table.key:
            if (literal := mysql_literal(column, values[column.name])) is None:
                break
            literals.append(literal)
        return literals

    def _select(
        self, connection: Connection, fields: list[Field], where: str, checksums: Collection[int]
    ) -> Iterator[tuple[int, Cells, int]]:
        cells = ", ".join(map(self._cell, fields))
        places = ", ".join(str(place) for place in range(2, len(fields) + 3))
        # A table with no key may have one row a million times.
        count, grouping = ("COUNT(*)", f"GROUP BY {places}") if self._layout.keyless else (1, "")
        for times, checksum, *row in connection.rows(
            f"SELECT {count}, {self._key_checksum}, {cells} {self._from} AND {where}"
            f" AND {self._key_checksum} IN ({', '.join(map(str, checksums))}) {grouping}"
        ):
            yield checksum, tuple(row), times

    def _cell(self, field: Field) -> str:
        value = f"CONVERT({field.in_mysql} USING binary)"
        if not self._layout.is_shortened(field):
            return value
        summary = f"CONCAT(LENGTH({value}), ':', CRC32({value}))"
        rest = f"IF(LENGTH({value}) > {LONGEST_CELL}, {summary}, '')"
        return f"CONCAT(LEFT({value}, {LONGEST_CELL}), {rest})"


def _numbers(connection: Connection, sql: str) -> Iterator[Fingerprints]:
    """The answer to a SELECT of one BIGINT, which is never NULL.

    PyMySQL takes longer over a row than MySQL does. In the binary protocol all these rows have
    the same size, so they are read as an array.
    """
    connection.send(COMMAND.COM_STMT_PREPARE, sql.encode())
    statement, columns, parameters = struct.unpack_from("<xIHH", connection.packet())
    for _ in range(columns + bool(columns) + parameters + bool(parameters)):
        connection.packet()
    connection.send(COMMAND.COM_STMT_EXECUTE, struct.pack("<IBI", statement, 0, 1))
    data, to_skip, ended = bytearray(), _PACKETS_BEFORE_ROWS, False
    with connection.failures():
        while not ended:
            _receive(connection, data)
            while not ended:
                if not to_skip and len(numbers := _take_rows(data)):
                    yield numbers
                end = 4 + int.from_bytes(data[:3], "little")
                if len(data) < end:
                    break
                if data[4] == _ERROR:
                    raise_mysql_exception(bytes(data[4:end]))
                if not to_skip and data[4] != _END:
                    raise Fatal("MySQL cannot work out a checksum. Raise its max_allowed_packet.")
                ended, to_skip = not to_skip, max(0, to_skip - 1)
                del data[:end]
    connection.send(COMMAND.COM_STMT_CLOSE, struct.pack("<I", statement))


def _receive(connection: Connection, data: bytearray) -> None:
    if not (received := connection.socket.recv(_RECEIVE_BYTES)):
        raise ConnectionError("the server closed the connection")
    data += received


def _take_rows(data: bytearray) -> Fingerprints:
    rows = np.frombuffer(bytes(data), _ROW, len(data) // _ROW.itemsize)
    count = int(np.append(rows["length"] != _ROW_LENGTH, True).argmax())
    del data[: count * _ROW.itemsize]
    return rows["value"][:count]
