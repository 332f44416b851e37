"""Inserts each table's committed changes into its feed, where users' materialized views get them.

A block's bounds are written down before it is sent, and give it its deduplication token. So after
any failure the same rows are sent under the same token, and different blocks never share one.
"""

import logging
import time
from collections.abc import Collection

from changes.catalog import Table
from changes.errors import Fatal, Unavailable
from changes.messages import VERSION
from changes.schema import Name
from storage import history, sql
from storage.engine import Engine
from storage.history import Fed
from storage.rollups import PLACE
from storage.site import DEDUPLICATION, Site
from views.current import SOURCE
from views.history import MARKS, shown

_MOST_ROWS, _MOST_BYTES = 500_000, 32 << 20
_RETRY_SECONDS = 10

log = logging.getLogger(__name__)


def name_of(site: Site, table: Table) -> Name:
    return Name(site.history, f"{table.name}.feed")


class Feeds:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._fed: dict[str, Fed] = {}
        self._retry_at: dict[str, float] = {}

    def catch_up(self, tables: Collection[Table], changed: Collection[str], watermark: int) -> None:
        """A materialized view that fails delays its own feed, and nothing else."""
        for table in tables:
            if table.stored in self._retry_at:
                is_due = time.monotonic() > self._retry_at[table.stored]
            else:
                is_due = table.stored in changed or table.stored not in self._fed
            if is_due:
                self._retry_at.pop(table.stored, None)
                self._feed(table, watermark)

    def _feed(self, table: Table, watermark: int) -> None:
        engine, stored = self._engine, table.stored
        if stored not in self._fed:
            self._fed[stored] = history.read_fed(engine, table)
        is_last = False
        while not is_last:
            if (fed := self._fed[stored]).begun == fed.done:
                end, is_last = self._block_end(table, fed.done, watermark)
                if end is None:
                    return
                self._note(table, fed := Fed(fed.done, end, fed.turn + 1))
            try:
                self._send(table, fed)
            except (Fatal, Unavailable) as error:
                log.error("the feed of %s waits, as a view on it fails: %.500s", table.name, error)
                self._retry_at[stored] = time.monotonic() + _RETRY_SECONDS
                return
            self._note(table, Fed(fed.begun, fed.begun, fed.turn + 1))

    def _note(self, table: Table, fed: Fed) -> None:
        history.write_fed(self._engine, table, fed)
        self._fed[table.stored] = fed

    def _block_end(
        self, table: Table, after: tuple[int, int], watermark: int
    ) -> tuple[tuple[int, int] | None, bool]:
        """Also whether the block has all that is left."""
        sizes = self._engine.select(
            f"SELECT {VERSION}, {PLACE}, byteSize(*) {self._changes(table, after, watermark)}"
            f" ORDER BY {VERSION}, {PLACE} LIMIT {_MOST_ROWS}"
        )
        if not len(sizes):
            return None, True
        count = max(1, int(sizes[2].to_numpy().cumsum().searchsorted(_MOST_BYTES)))
        end = sizes[0][count - 1].as_py(), sizes[1][count - 1].as_py()
        return end, count == len(sizes) < _MOST_ROWS

    def _send(self, table: Table, fed: Fed) -> None:
        site = self._engine.site
        settings = _settings(site, table, fed.begun)
        listed = shown(site, table, {name: f"{SOURCE}.{name}" for name in MARKS})
        self._engine.run(
            f"INSERT INTO {sql.name(*name_of(site, table))} SELECT {listed}"
            f" FROM (SELECT * {self._changes(table, fed.done, fed.begun[0])}"
            f" AND ({VERSION}, {PLACE}) <= {fed.begun}) AS {SOURCE}"
            f" ORDER BY {SOURCE}.{VERSION}, {SOURCE}.{PLACE}"
            f" SETTINGS {sql.assignments(settings)}, max_insert_threads = 1"
        )

    def _changes(self, table: Table, after: tuple[int, int], last_version: int) -> str:
        return (
            f"FROM {self._engine.site.table(history.name_of(table))} FINAL"
            f" WHERE {VERSION} BETWEEN {after[0]} AND {last_version}"
            f" AND ({VERSION}, {PLACE}) > {after}"
        )


def _settings(site: Site, table: Table, end: tuple[int, int]) -> dict[str, object]:
    token = f"{site.books}:{table.stored}:{end[0]}:{end[1]}"
    return site.known(DEDUPLICATION) | {"insert_deduplication_token": token}
