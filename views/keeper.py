"""Keeps the views in step with the committed catalog. Each says in its comment what it shows."""

import re
from typing import NamedTuple

import xxhash

from changes.catalog import State, Table
from changes.errors import Fatal
from changes.schema import Name
from storage import sql
from storage.engine import Engine, rows
from storage.holdings import Holdings
from views import current

_MARK = "Made by binhouse: "
_RESERVED = {sql.BOOKS, sql.DATA, current.VERSIONS, "system", "information_schema"}


class _Made(NamedTuple):
    fingerprint: str
    inner: str


class ViewKeeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._made: dict[Name, _Made] = {}
        self._inner: set[str] = set()
        self._sources: dict[Name, Table] = {}
        """What each view was last found to match, to spare working out its text again."""

    def reload(self) -> None:
        self._made, self._inner, self._sources = {}, set(), {}
        for database, name, comment in rows(
            self._engine,
            "SELECT database, name, comment FROM system.tables WHERE engine = 'View'"
            f" AND (startsWith(comment, {sql.text(_MARK)}) OR database = {sql.text(sql.DATA)})",
        ):
            if database.decode() == sql.DATA:
                self._inner.add(name.decode())
            else:
                fingerprint, _, inner = comment.decode().removeprefix(_MARK).partition(" ")
                self._made[Name(database.decode(), name.decode())] = _Made(fingerprint, inner)

    def check(self, holdings: Holdings) -> None:
        new = {t.name for t in holdings.tables.values() if t.takes_changes} - self._made.keys()
        for database in {name.database for name in new}:
            if database.lower() in _RESERVED:
                raise Fatal(f"A database named {database} cannot be mirrored: the name is taken.")
            for (table,) in rows(
                self._engine,
                f"SELECT name FROM system.tables WHERE database = {sql.text(database)}",
            ):
                if (name := Name(database, table.decode())) in new:
                    raise Fatal(
                        f"The target already has a table {sql.name(*name)} that binhouse did not"
                        " make, and its view needs that name. Rename or drop it."
                    )

    def show(self, holdings: Holdings, watermark: int) -> list[str]:
        wanted = holdings.shown | {
            _versions_name(table): table
            for table in holdings.tables.values()
            if table.state is not State.COPYING
        }
        for database in {name.database for name in wanted} - {n.database for n in self._made}:
            self._engine.run(f"CREATE DATABASE IF NOT EXISTS {sql.name(database)}")
        for name, table in wanted.items():
            if self._sources.get(name) is not table:
                self._make(name, table, watermark)
        for name in self._made.keys() - wanted.keys():
            self._engine.run(f"DROP VIEW IF EXISTS {sql.name(*name)}")
            del self._made[name]
        self._sources = wanted
        return self._drop_unused_inner_views({table.stored for table in holdings.shown.values()})

    def _make(self, name: Name, table: Table, watermark: int) -> None:
        is_current = name.database != current.VERSIONS
        if is_current:
            text = current.inner_view(table, "", 0) + current.current_view(table, "")
        else:
            text = current.versions_view(table)
        fingerprint = xxhash.xxh64_hexdigest(text.encode())
        if name in self._made and self._made[name].fingerprint == fingerprint:
            return
        inner = ""
        if is_current:
            inner = f"{table.stored}_from_{watermark}"
            self._engine.run(current.inner_view(table, inner, watermark))
            self._inner.add(inner)
            text = current.current_view(table, inner)
        comment = sql.text(f"{_MARK}{fingerprint} {inner}")
        self._engine.run(f"CREATE OR REPLACE VIEW {sql.name(*name)} {text} COMMENT {comment}")
        self._made[name] = _Made(fingerprint, inner)

    def _drop_unused_inner_views(self, shown: set[str]) -> list[str]:
        """One over a table that goes on changing goes now, or a slow query could read new rows
        under the old names and types. One over a table that has stopped is harmless."""
        later = []
        for inner in self._inner - {made.inner for made in self._made.values()}:
            statement = f"DROP VIEW IF EXISTS {sql.name(sql.DATA, inner)}"
            if re.sub(r"_from_\d+$", "", inner) in shown:
                self._engine.run(statement)
            else:
                later.append(statement)
            self._inner.remove(inner)
        return later


def _versions_name(table: Table) -> Name:
    aside = f" (set aside {table.number})" if table.state is State.SET_ASIDE else ""
    return Name(current.VERSIONS, f"{table.name}{aside}")
