"""Keeps the views in step with the committed catalog. Each says in its comment what it shows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

import xxhash

from changes.catalog import State, Table
from changes.errors import Fatal
from changes.schema import Name
from storage import sql
from storage.engine import Engine, rows, tuples
from storage.holdings import Holdings
from storage.site import Site
from views import current, feeds, history, rollups, shared

MARK = "Made by "
"""How the comment of each view begins."""

_ON_SHARD = "_on_shard"


_Writer = Callable[[Site, Sequence[Table], int], current.Text]
"""Takes the earliest watermark at which the view may be read."""


class _Made(NamedTuple):
    fingerprint: str
    inner: tuple[str, ...]
    """The views that it reads, in the database of stored tables."""


class _Source(NamedTuple):
    text: _Writer
    tables: tuple[Table, ...]


class ViewKeeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._made: dict[Name, _Made] = {}
        self._inner: set[str] = set()
        self._sources: dict[Name, _Source] = {}
        """What each view was last found to match, to spare working out its text again."""

    @property
    def _mark(self) -> str:
        """Names the store, as several may share a server."""
        return f"{MARK}{self._engine.site.books}: "

    def reload(self) -> None:
        self._made, self._inner, self._sources = {}, set(), {}
        self._feeds = feeds.Feeds(self._engine)
        self._with_history: list[Table] = []
        data = self._engine.site.data
        answers = self._engine.everywhere(
            "SELECT database, name, comment FROM system.tables"
            " WHERE engine IN ('View', 'Distributed', 'Null')"
            f" AND (startsWith(comment, {sql.text(self._mark)}) OR database = {sql.text(data)})",
        )
        found = Counter(view for answer in answers for view in tuples(answer))
        for (database, name, comment), servers in found.items():
            if database.decode() == data:
                self._inner.add(name.decode())
            else:
                fingerprint, *inner = comment.decode().removeprefix(self._mark).split()
                if servers < len(answers):  # A replica that was away has missed it.
                    fingerprint = ""
                self._made[Name(database.decode(), name.decode())] = _Made(fingerprint, (*inner,))

    def check(self, holdings: Holdings) -> None:
        new = {t.view for t in holdings.tables.values() if t.takes_changes} - self._made.keys()
        site = self._engine.site
        reserved = {*site.own_databases, "system", "information_schema"}
        for database in {name.database for name in new}:
            if database.lower() in reserved:
                raise Fatal(
                    f"A database named {database} cannot be mirrored: the name is taken."
                    " Give it another with rename_databases in the config."
                )
            for (table,) in rows(
                self._engine,
                f"SELECT name FROM system.tables WHERE database = {sql.text(database)}",
            ):
                if (name := Name(database, table.decode())) in new:
                    raise Fatal(
                        f"The target already has a table {sql.name(*name)} that this sync did not"
                        " make, and its view needs that name. Rename or drop it."
                    )

    def show(self, holdings: Holdings, watermark: int) -> list[str]:
        site = self._engine.site
        wanted = self._wanted(holdings)
        present = {name.database for name, made in self._made.items() if made.fingerprint}
        for database in {name.database for name in wanted} - present:
            self._engine.run(site.create_database(database))
        for name, source in wanted.items():
            if self._sources.get(name) != source:
                self._make(name, source, watermark)
        for name in self._made.keys() - wanted.keys():
            self._engine.run(site.drop_view(sql.name(*name)))
            del self._made[name]
        self._sources = wanted
        self._with_history = [t for t in holdings.shown.values() if t.settings.history_days]
        return self._drop_unused_inner_views({table.stored for table in holdings.shown.values()})

    def feed(self, changed: Collection[str], watermark: int) -> None:
        self._feeds.catch_up(self._with_history, changed, watermark)

    def _wanted(self, holdings: Holdings) -> dict[Name, _Source]:
        site, tables = self._engine.site, holdings.tables.values()
        # A shared view first appears when it has the rows of all its members.
        incomplete = {
            table.view
            for table in tables
            if table.state is State.COPYING and table.name not in holdings.shown
        } - self._made.keys()
        wanted = {
            view: _Source(current.current_view, members)
            for view, members in shared.by_view(holdings.shown.values()).items()
            if view not in incomplete
        }
        for table in tables:
            if table.state is not State.COPYING:
                wanted[_versions_name(site, table)] = _Source(current.versions_view, (table,))
        for table in holdings.shown.values():
            wanted |= {
                name: _Source(text, (table,)) for name, text in _derived(site, table).items()
            }
        return wanted

    def _make(self, name: Name, source: _Source, watermark: int) -> None:
        site = self._engine.site
        fingerprint = xxhash.xxh64_hexdigest(repr(source.text(site, source.tables, 0)).encode())
        if name in self._made and self._made[name].fingerprint == fingerprint:
            return
        text, inner, is_sink = source.text(site, source.tables, watermark)
        stem = next(iter(inner), f"{source.tables[0].stored}_versions_from_{watermark}")
        if site.shards > 1:
            inner[stem + _ON_SHARD] = text
        for inner_name, inner_text in inner.items():
            self._engine.run(site.create_view(site.table(inner_name), inner_text))
            self._inner.add(inner_name)
        view, comment = sql.name(*name), self._mark + " ".join([fingerprint, *inner])
        if is_sink:
            self._engine.run(site.create_sink(view, text, comment))
        elif site.shards > 1:
            self._engine.run(site.create_union(view, stem + _ON_SHARD, comment))
        else:
            self._engine.run(site.create_view(view, f"{text} COMMENT {sql.text(comment)}"))
        self._made[name] = _Made(fingerprint, (*inner,))

    def _drop_unused_inner_views(self, shown: set[str]) -> list[str]:
        """One over a table that goes on changing goes now, or a slow query could read new rows
        under the old names and types. One over a table that has stopped is harmless."""
        site, later = self._engine.site, []
        for inner in self._inner - {name for made in self._made.values() for name in made.inner}:
            statement = site.drop_view(site.table(inner))
            if (
                re.sub(
                    rf"(_rollup\d+|_changes|_as_of|_periods)?_from_\d+({_ON_SHARD})?$", "", inner
                )
                in shown
            ):
                self._engine.run(statement)
            else:
                later.append(statement)
            self._inner.remove(inner)
        return later


def _derived(site: Site, table: Table) -> dict[Name, _Writer]:
    found = {
        Name(site.rollups, f"{table.name}.{rollup.name}"): _rollup_writer(number)
        for number, rollup in enumerate(table.settings.rollups)
    }
    if table.settings.history_days:
        found[Name(site.history, str(table.name))] = history.changes
        found[history.as_of_name(site, table)] = history.as_of
        found[Name(site.history, f"{table.name}.periods")] = history.periods
        found[feeds.name_of(site, table)] = history.feed
    return found


@cache
def _rollup_writer(number: int) -> _Writer:
    """The same object each time, so that sources can be compared."""
    return partial(rollups.view, number)


def _versions_name(site: Site, table: Table) -> Name:
    aside = f" (set aside {table.number})" if table.state is State.SET_ASIDE else ""
    return Name(site.versions, f"{table.name}{aside}")
