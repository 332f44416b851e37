"""Removes old versions and tombstones from a stored table, while it is written and read.

A tombstone may go only when no row that it hides is left, or that row would come back. So:

1. Choose a version up to which all is committed and folded. Later rows have higher versions.
2. Merge each partition, and check that one part then has all its rows up to that version.
3. Wait for the queries from before, which tell by such rows that their watermark is too old.
4. Delete the tombstones up to that version.

None of this is for a table that is being copied: a copied row may arrive after its tombstone.
"""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from changes.catalog import Table
from changes.errors import Fatal, Unavailable
from changes.messages import SIGN, VERSION
from storage import history, sql
from storage.arrangement import SLOT, is_slot
from storage.engine import Engine, rows, tuples
from storage.rollups import PLACE
from storage.slots import Slots

_POLL_SECONDS = 0.1


class Compactor:
    def __init__(self, engine: Engine, slots: Slots, stopping: threading.Event) -> None:
        self._engine, self._slots, self._stopping = engine, slots, stopping
        self.merging = ""
        """The table whose merge is being waited for."""

    def sizes(self, stored: str) -> Counter[str]:
        """The stored rows of each partition but the slots."""
        found: Counter[str] = Counter()
        for partition, count in rows(
            self._engine,
            "SELECT partition_id, sum(rows) FROM system.parts"
            f" WHERE active AND {self._engine.site.parts_of(stored)} GROUP BY partition_id",
        ):
            if not is_slot(partition.decode()):
                found[partition.decode()] += count
        return found

    def tables_over(self, size: int) -> set[str]:
        found = rows(
            self._engine,
            f"SELECT table FROM system.parts WHERE database = {sql.text(self._engine.site.data)}"
            f" AND active GROUP BY table HAVING sum(bytes_on_disk) > {size}",
        )
        return {stored.decode() for (stored,) in found}

    def live_rows(self, stored: str) -> Counter[str]:
        found: Counter[str] = Counter()
        for partition, count in rows(
            self._engine,
            f"SELECT _partition_id, count() FROM {self._engine.site.table(stored)} FINAL"
            f" WHERE {SIGN} > 0 GROUP BY _partition_id SETTINGS max_threads = 1",
        ):
            found[partition.decode()] += count
        return found

    def folded_up_to(self, stored: str, watermark: int) -> int:
        staged = f"FROM {self._engine.site.table(stored)} WHERE {SLOT} != 0"
        firsts = rows(self._engine, f"SELECT minOrNull({VERSION}) {staged}")
        return min([watermark, *(first - 1 for (first,) in firsts if first)])

    def compact(self, stored: str, partitions: Collection[str], watermark: int) -> None:
        if not partitions:
            return
        table, version = self._engine.site.table(stored), self.folded_up_to(stored, watermark)
        for partition in partitions:
            self.merge(table, f" PARTITION ID {sql.text(partition)}")
        old = (
            f"_partition_id IN ({', '.join(map(sql.text, partitions))}) AND {VERSION} <= {version}"
        )
        found = self._everywhere(
            f"SELECT uniqExact(_part), countIf({SIGN} < 0) FROM {table} WHERE {old}"
            " GROUP BY _partition_id"
        )
        if any(parts > 1 for parts, _ in found):
            raise Unavailable(f"ClickHouse did not merge {table}. It may lack the disk space.")
        if any(tombstones for _, tombstones in found):
            self.await_readers()
            self.delete(table, f"{old} AND {SIGN} < 0")

    def shorten_history(self, table: Table, version: int) -> bool:
        """Forgets the changes up to this one. False if some have yet to be folded or fed."""
        stored, fed = history.name_of(table), history.read_fed(self._engine, table).done
        target = self._engine.site.table(stored)
        unfed = f"FROM {target} WHERE {VERSION} > 0 AND ({VERSION}, {PLACE}) > {fed}"
        [(first,)] = rows(self._engine, f"SELECT minOrNull({VERSION}) {unfed}")
        last = self.folded_up_to(stored, min(version, first - 1) if first else version)
        history.give_up(self._engine, table, last)
        self.await_readers()
        self.delete(target, f"{VERSION} BETWEEN 1 AND {last}")
        return last == version

    def merge(self, table: str, partition: str = "") -> None:
        self.merging = table
        try:
            self._pause(0)
            self._engine.write(table, f"OPTIMIZE TABLE {table}{partition} FINAL")
        finally:
            self.merging = ""

    def delete(self, table: str, condition: str) -> None:
        """By a mutation. A lightweight delete would leave the values on disk."""
        self._engine.write(table, f"ALTER TABLE {table} DELETE WHERE {condition}")
        self.await_mutations(table)

    def await_mutations(self, table: str) -> None:
        def are_done() -> bool:
            failures = self._everywhere(
                "SELECT latest_fail_reason FROM system.mutations WHERE NOT is_done"
                f" AND concat('`', database, '`.`', table, '`') = {sql.text(table)}"
            )
            for (failure,) in failures:
                if failure:
                    raise Unavailable(f"ClickHouse cannot rewrite {table}: {failure.decode():.300}")
            return not failures

        self.wait_until(are_done)

    def await_fold(self, stored: str, watermark: int) -> None:
        def is_folded() -> bool:
            if reason := self._slots.unfoldable.get(stored):
                raise Fatal(f"{stored} cannot be rewritten. {reason}")
            return self.folded_up_to(stored, watermark) == watermark

        self.wait_until(is_folded)

    def await_readers(self) -> None:
        """Until the queries that are now running have ended, and what they kept is dropped."""
        ended = threading.Event()
        self._slots.later(ended.set)
        self.wait_until(ended.is_set)

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        pause = _POLL_SECONDS / 8
        while not is_ready():
            self._slots.check()
            self._pause(pause := min(1.5 * pause, 10 * _POLL_SECONDS))

    def _pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise Unavailable("The run has ended.")

    def _everywhere(self, query: str) -> list[tuple[Any, ...]]:
        return [row for answer in self._engine.everywhere(query) for row in tuples(answer)]
