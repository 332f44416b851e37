"""SELECT to Arrow, over the binary protocol: the text protocol rounds FLOAT to six digits.

Layouts follow "Prepared Statements" in MySQL's client/server protocol.
"""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pymysql.constants import COMMAND, FIELD_TYPE

from changes.errors import TableFault
from changes.schema import Column, Kind
from ingest.charsets import Charsets
from ingest.columns import MOST_CELLS, ColumnBuilders, Encoding
from ingest.kernels.core import Cells
from ingest.kernels.images import PACKED_LENGTH, new_images, split_result_rows
from ingest.mysql.connection import Connection
from ingest.mysql.packets import PacketReader

_WIDTHS = {
    FIELD_TYPE.TINY: 1,
    FIELD_TYPE.SHORT: 2,
    FIELD_TYPE.YEAR: 2,
    FIELD_TYPE.INT24: 4,
    FIELD_TYPE.LONG: 4,
    FIELD_TYPE.FLOAT: 4,
    FIELD_TYPE.LONGLONG: 8,
    FIELD_TYPE.DOUBLE: 8,
}
_TYPE_FROM_END = -6
_WAIT_SECONDS = 0.5
_LINGER_SECONDS = 0.5


class Selection:
    """Some columns of a table. Making one may query the source; any thread may then read."""

    def __init__(self, columns: Sequence[Column], charsets: Charsets) -> None:
        self.columns = columns
        self._builders = ColumnBuilders(columns, Encoding.SELECTED, charsets)

    def read(self, connection: Connection, values: Sequence[str], rest: str) -> Iterator[pa.Table]:
        """`SELECT values rest`, in bounded pieces. Read to the end, or close `connection`."""
        listed = ", ".join(
            f"CAST({value} AS UNSIGNED)" if column.kind in (Kind.ENUM, Kind.SET) else value
            for column, value in zip(self.columns, values, strict=True)
        )
        connection.rows("SET character_set_results = binary")
        statement = _prepare(connection, f"SELECT {listed} {rest}")
        connection.send(COMMAND.COM_STMT_EXECUTE, struct.pack("<IBI", statement, 0, 1))
        yield from self._rows(PacketReader(connection))
        connection.send(COMMAND.COM_STMT_CLOSE, struct.pack("<I", statement))
        connection.rows("SET character_set_results = utf8mb4")

    def _rows(self, reader: PacketReader) -> Iterator[pa.Table]:
        # The count of columns, a definition of each, and an end marker come before the rows.
        header: list[bytes] = []
        header_size = len(self.columns) + 2
        ended = False
        while not ended:
            packets = reader.read(_WAIT_SECONDS, _LINGER_SECONDS)
            data, starts, sizes = packets
            skipped = min(header_size - len(header), len(starts))
            header += [data[starts[i] :][: sizes[i]].tobytes() for i in range(skipped)]
            ended = reader.ends_answer(packets) and len(starts) > skipped
            step = MOST_CELLS // len(self.columns)
            for first in range(skipped, len(starts) - ended, step):
                chosen = slice(first, min(first + step, len(starts) - ended))
                yield self._table(Cells(data, starts[chosen], sizes[chosen]), header[1:-1])

    def _table(self, packets: Cells, definitions: list[bytes]) -> pa.Table:
        widths = [_WIDTHS.get(field[_TYPE_FROM_END], PACKED_LENGTH) for field in definitions]
        images = new_images(len(widths), len(packets.starts))
        split_result_rows(packets, np.array(widths, np.int32), images)
        return pa.table(self._builders.build(packets.data, images, len(packets.starts)))


def _prepare(connection: Connection, sql: str) -> int:
    connection.send(COMMAND.COM_STMT_PREPARE, sql.encode())
    statement, columns, parameters = struct.unpack_from("<xIHH", connection.packet())
    if parameters:
        raise TableFault("MySQL took part of a name for a parameter")
    for _ in range(columns + 1):
        connection.packet()
    return int(statement)
