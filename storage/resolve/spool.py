"""Keeps the changes to tables that are being copied in a snapshot, until that copy is complete."""

from collections.abc import Iterator

import msgpack
import pyarrow as pa
import pyarrow.compute as pc

from changes import arrow
from changes.messages import VERSION
from storage.engine import Engine, rows
from storage.holdings import Holdings
from storage.resolve.replay import Trigger

SPOOL = "spool"


class Spool:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._table = engine.site.book(SPOOL)
        self._snapshots: set[int] = set()

    def recover(self, holdings: Holdings, watermark: int) -> None:
        columns, layout = (
            "snapshot UInt64, version UInt64, changes String",
            "ORDER BY (snapshot, version)",
        )
        self._engine.run(
            self._engine.site.create_table(self._table, columns, layout, may_exist=True)
        )
        latest = rows(
            self._engine, f"SELECT snapshot, max(version) FROM {self._table} GROUP BY snapshot"
        )
        self._snapshots = {snapshot for snapshot, _ in latest}
        if any(version > watermark for _, version in latest):
            self._engine.write(
                self._table,
                f"ALTER TABLE {self._table} DELETE WHERE version > {watermark}"
                " SETTINGS mutations_sync = 1",
            )
        self.forget_all_but(holdings)

    def add(self, snapshot: int, tables: dict[str, pa.Table], triggers: list[Trigger]) -> None:
        versions = [pc.max(table[VERSION]).as_py() for table in tables.values()]
        version = max([*versions, *(trigger.version for trigger in triggers)])
        packed = msgpack.packb(
            [{stored: arrow.packed(table) for stored, table in tables.items()}, triggers]
        )
        self._snapshots.add(snapshot)
        self._engine.write(
            self._table,
            f"INSERT INTO {self._table} SELECT {snapshot}, * FROM {self._engine.given}",
            pa.table({"version": [version], "changes": pa.array([packed], pa.large_binary())}),
            key=["version"],
        )

    def read(self, snapshot: int) -> Iterator[tuple[dict[str, pa.Table], list[Trigger]]]:
        if snapshot not in self._snapshots:
            return
        of_snapshot = f"FROM {self._table} WHERE snapshot = {snapshot}"
        for (version,) in sorted(rows(self._engine, f"SELECT DISTINCT version {of_snapshot}")):
            [(packed,)] = rows(
                self._engine, f"SELECT changes {of_snapshot} AND version = {version} LIMIT 1"
            )
            tables, triggers = msgpack.unpackb(packed, use_list=False)
            yield (
                {stored: arrow.unpacked(table) for stored, table in tables.items()},
                [Trigger(*trigger) for trigger in triggers],
            )

    def forget_all_but(self, holdings: Holdings) -> None:
        """All goes at once: on a cluster, a partition for each would stay in Keeper for good."""
        wanted = {table.snapshot for table in holdings.followed.values()}
        if self._snapshots and self._snapshots.isdisjoint(wanted):
            self._engine.write(self._table, f"TRUNCATE TABLE {self._table}")
            self._snapshots.clear()
