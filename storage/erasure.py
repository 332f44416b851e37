"""Removes from disk all that MySQL had deleted or overwritten as of one commit."""

from collections.abc import Collection
from contextlib import suppress

from changes.catalog import State, Table
from changes.schema import Name
from storage import books, family, history, sql
from storage.compaction import Compactor
from storage.engine import Engine, Rejected, rows, tuples
from storage.requests import REQUESTS
from storage.resolve.spool import SPOOL
from storage.rollups import PROBE

_UNFINISHED = {
    State.COPYING: "it is being copied, and needs its deleted rows until it is live",
    State.FROZEN: "readers see it as it was, until a new copy is live",
}


def purge(
    engine: Engine, compactor: Compactor, last: books.Entry, names: Collection[Name]
) -> dict[str, str]:
    """With no names, of all tables. Returns those for which it is not complete, and why."""
    site, watermark, left = engine.site, last.commit.version, {}
    compactor.await_readers()  # With them go dropped columns and replaced tables.
    for table in last.holdings.tables.values():
        if table.name in names or not names:
            erased = table.state is State.COPYING or _erase(engine, compactor, table, watermark)
            if table.state in _UNFINISHED:
                left[str(table.name)] = _UNFINISHED[table.state]
            elif not erased:
                left[str(table.name)] = "its history has changes that its feed could not pass on"
    wanted = {0, *(table.snapshot for table in last.holdings.followed.values())}
    compactor.delete(site.book(SPOOL), f"version <= {watermark} AND snapshot NOT IN {[*wanted]}")
    for book in REQUESTS, books.COMMITS, books.CATALOGS:  # They may have held a row's key.
        compactor.merge(site.book(book))
    if not site.cluster:
        _free_dropped(engine)
    _await_removal(engine, compactor)
    return left


def _erase(engine: Engine, compactor: Compactor, table: Table, watermark: int) -> bool:
    erased = True
    for stored in family.names(table):
        target = engine.site.table(stored)
        compactor.await_fold(stored, watermark)
        compactor.await_mutations(target)
        if table.state is State.SET_ASIDE:
            engine.write(target, f"TRUNCATE TABLE {target}")
        elif stored == history.name_of(table):
            erased = compactor.shorten_history(table, watermark)
        else:
            compactor.compact(stored, compactor.sizes(stored), watermark)
        _drop_detached(engine, stored)
    return erased


def _drop_detached(engine: Engine, stored: str) -> None:
    """After a crash, ClickHouse sets aside the parts that it finds broken or needless."""
    table = engine.site.table(stored)
    found = f"SELECT name FROM system.detached_parts WHERE {engine.site.parts_of(stored)}"
    if any(len(answer) for answer in engine.everywhere(found)):
        engine.everywhere(
            f"ALTER TABLE {table} DROP DETACHED PARTITION ALL SETTINGS allow_drop_detached = 1"
        )


def _free_dropped(engine: Engine) -> None:
    """A server keeps a dropped table's files for eight minutes, unless it is dropped with SYNC."""
    site = engine.site
    for stored, uuid in rows(
        engine,
        "SELECT table, toString(uuid) FROM system.dropped_tables"
        f" WHERE database = {sql.text(site.data)} AND engine != 'View'",
    ):
        table = site.table(stored.decode())
        with suppress(Rejected):  # It has just gone, or else is waited for.
            engine.run(f"UNDROP TABLE {table} UUID {sql.text(uuid.decode())}")
            engine.run(f"DROP TABLE {table} SYNC")


def _await_removal(engine: Engine, compactor: Compactor) -> None:
    """ClickHouse deletes the files of replaced parts and dropped tables in its own time."""
    ours = f"database IN ({sql.text(engine.site.books)}, {sql.text(engine.site.data)})"

    def leftovers() -> set[tuple[bytes, ...]]:
        """An empty part has nothing to erase, and may stay for good."""
        answers = engine.everywhere(
            f"SELECT database, table, name FROM system.parts WHERE {ours} AND rows > 0"
            " AND _state != 'Active' AND _state != 'PreActive' UNION ALL SELECT '', table,"
            f" toString(uuid) FROM system.dropped_tables WHERE {ours} AND engine != 'View'"
            f" AND NOT endsWith(table, '{PROBE}')"
        )
        return {row for answer in answers for row in tuples(answer)}

    def are_gone() -> bool:
        left = awaited & leftovers()
        for table in {sql.name(d.decode(), table.decode()) for d, table, _ in left if d}:
            # Left alone, it may look only every five minutes.
            with suppress(Rejected):
                engine.everywhere(f"SYSTEM START CLEANUP {table}")
        return not left

    awaited = leftovers()
    compactor.wait_until(are_gone)
