"""Keeps the changes to tables that are being copied in a snapshot, until that copy is complete."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgpack
import pyarrow as pa
import pyarrow.compute as pc

from changes.messages import VERSION
from storage import sql
from storage.engine import Engine, rows
from storage.holdings import Holdings
from storage.resolve.replay import Trigger
from storage.stored_table import DURABLE

_SPOOL = sql.name(sql.BOOKS, "spool")
_DECIMAL = 1


class Spool:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._snapshots: set[int] = set()

    def recover(self, holdings: Holdings, watermark: int) -> None:
        self._engine.run(
            f"CREATE TABLE IF NOT EXISTS {_SPOOL} (snapshot UInt64, version UInt64, changes String)"
            " ENGINE = ReplacingMergeTree PARTITION BY snapshot ORDER BY version"
            f" SETTINGS {sql.assignments(DURABLE)}"
        )
        latest = rows(
            self._engine, f"SELECT snapshot, max(version) FROM {_SPOOL} GROUP BY snapshot"
        )
        self._snapshots = {snapshot for snapshot, _ in latest}
        if any(version > watermark for _, version in latest):
            self._engine.run(
                f"ALTER TABLE {_SPOOL} DELETE WHERE version > {watermark}"
                " SETTINGS mutations_sync = 2"
            )
        self.forget_all_but(holdings)

    def add(self, snapshot: int, tables: dict[str, pa.Table], triggers: list[Trigger]) -> None:
        versions = [pc.max(table[VERSION]).as_py() for table in tables.values()]
        version = max([*versions, *(trigger.version for trigger in triggers)])
        packed = msgpack.packb(
            [{stored: _pack_table(table) for stored, table in tables.items()}, triggers],
            default=lambda decimal: msgpack.ExtType(_DECIMAL, str(decimal).encode()),
        )
        self._snapshots.add(snapshot)
        self._engine.run(
            f"INSERT INTO {_SPOOL} SELECT {snapshot}, {version}, changes FROM {self._engine.given}",
            pa.table({"changes": pa.array([packed], pa.large_binary())}),
        )

    def read(self, snapshot: int) -> Iterator[tuple[dict[str, pa.Table], list[Trigger]]]:
        if snapshot not in self._snapshots:
            return
        of_snapshot = f"FROM {_SPOOL} WHERE snapshot = {snapshot}"
        for (version,) in rows(self._engine, f"SELECT DISTINCT version {of_snapshot} ORDER BY 1"):
            [(packed,)] = rows(
                self._engine, f"SELECT changes {of_snapshot} AND version = {version} LIMIT 1"
            )
            tables, triggers = msgpack.unpackb(packed, use_list=False, ext_hook=_unpack_decimal)
            yield (
                {stored: pa.ipc.open_stream(table).read_all() for stored, table in tables.items()},
                [Trigger(*trigger) for trigger in triggers],
            )

    def forget_all_but(self, holdings: Holdings) -> None:
        for snapshot in self._snapshots - {table.snapshot for table in holdings.followed.values()}:
            self._engine.run(f"ALTER TABLE {_SPOOL} DROP PARTITION {snapshot}")
            self._snapshots.remove(snapshot)


def _pack_table(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def _unpack_decimal(_code: int, digits: bytes) -> Any:
    return Decimal(digits.decode())
