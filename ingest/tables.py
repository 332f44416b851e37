"""The catalog as capture changes it: each step that a table can take, and nothing about why."""

import logging
import time
from collections.abc import Iterable
from dataclasses import replace

from changes.catalog import Catalog, State, Table, Wait
from changes.errors import TableFault
from changes.links import links_by_parent, referenced_columns
from changes.schema import Definition, Name, stored_name
from ingest.shaping.heirs import Heirs
from ingest.shaping.rules import Rules
from ingest.shaping.settling import fits, settings_of

_KEPT_ASIDE = 10
"""Of a table that is emptied again and again, this many of the oldest copies and of the newest."""

log = logging.getLogger(__name__)


class Stale(Exception):
    """These tables cannot follow the events at hand, and need a new copy."""

    def __init__(self, waits: dict[Name, Wait]) -> None:
        super().__init__("; ".join(f"{name}: {wait.reason}" for name, wait in waits.items()))
        self.waits = waits


class Tables:
    def __init__(self, catalog: Catalog, rules: Rules, tables_ever: int) -> None:
        self.catalog = catalog
        """As last published."""
        self.rules, self.heirs = rules, Heirs(rules, catalog.heirs)
        self.tables_ever = tables_ever
        self.as_of = 0.0
        """The moment up to which the tables that are followed have MySQL's commits."""
        self.waiting = dict(catalog.waiting)
        self._tables = dict(catalog.tables)
        self._followed = dict(catalog.followed)
        self._shown = dict(catalog.shown)
        self._changed = bool(rules.fingerprint)
        if catalog.config != rules.fingerprint:
            self._select_anew()

    def publish(self) -> Catalog | None:
        """The next catalog, if anything has changed."""
        if not self._changed and self.heirs.all == {*self.catalog.heirs}:
            return None
        self.settle()
        self._changed = False
        heirs, fingerprint = tuple(sorted(self.heirs.all)), self.rules.fingerprint
        catalog = Catalog(
            self.catalog.generation, dict(self._tables), dict(self.waiting), fingerprint, heirs
        )
        if catalog == self.catalog:
            return None
        self.catalog = replace(catalog, generation=catalog.generation + 1)
        return self.catalog

    def settle(self) -> None:
        """Give each table its settings, and stop following those that cannot go on."""
        if self.rules.fingerprint:
            links = links_by_parent(self.known().values())
            for table in [t for t in self._followed.values() if t.state is not State.WATCHED]:
                self._settle(table, referenced_columns(links.get(table.name, ())))
            self._hold_namesakes()
        self._hold_back_orphans()

    def mirrors(self, name: Name) -> bool:
        return self.rules.mirrors(name)

    def matters(self, name: Name) -> bool:
        return self.mirrors(name) or bool(self.children(name))

    def followed(self, name: Name) -> Table | None:
        return self._followed.get(name)

    def shown(self, name: Name) -> Table | None:
        return self._shown.get(name)

    def known(self) -> dict[Name, Table]:
        """The best definition of each name: that of a frozen table, if no other."""
        return self._shown | self._followed

    def names(self) -> set[Name]:
        return {*self._followed, *self._shown, *self.waiting}

    def children(self, parent: Name) -> list[Table]:
        return [
            table
            for table in self.known().values()
            if any(key.acts and key.parent == parent for key in table.definition.foreign_keys)
        ]

    def add(self, name: Name, definition: Definition, state: State, snapshot: int = 0) -> Table:
        self.tables_ever += 1
        state = state if self.mirrors(name) else State.WATCHED
        stored = stored_name(name.table, self.tables_ever)
        table = Table(stored, name, definition, state, time.time(), snapshot)
        self.waiting.pop(name, None)
        self.put(table)
        return table

    def put(self, table: Table) -> None:
        self.remove(self._tables.get(table.stored))
        self._tables[table.stored] = table
        if table.takes_changes:
            self._followed[table.name] = table
        if table.shown:
            self._shown[table.name] = table
        self._changed = True

    def remove(self, table: Table | None) -> None:
        if table and self._tables.pop(table.stored, None):
            for index in self._followed, self._shown:
                if table.name in index and index[table.name].stored == table.stored:
                    del index[table.name]
            self._changed = True

    def go_live(self, table: Table) -> None:
        self.remove(self.shown(table.name))
        self.put(replace(table, state=State.LIVE, since=time.time(), snapshot=0))

    def wait(self, name: Name, wait: Wait) -> None:
        """Stop following a table until it has been copied again."""
        table, earlier = self.followed(name), self.waiting.get(name)
        if table and table.state is State.LIVE:
            self.put(replace(table, state=State.FROZEN, since=self.as_of or time.time()))
        else:
            self.remove(table)
        if (earlier and earlier.needs_snapshot) or (table and table.snapshot):
            wait = replace(wait, needs_snapshot=True)
        if wait == earlier:
            return
        if wait.held:
            log.error("%s is held: %s", name, wait.reason)
        elif table and self.mirrors(name):
            log.warning("%s will be copied again: %s", name, wait.reason)
        self.waiting[name] = wait
        self._changed = True

    def wait_all(self, names: Iterable[Name], wait: Wait) -> None:
        for name in list(names):
            if name not in self.waiting:
                self.wait(name, wait)

    def forget(self, name: Name) -> None:
        """MySQL no longer has this table."""
        if shown := self.shown(name):
            self.put(replace(shown, state=State.SET_ASIDE, since=time.time()))
            aside = [t for t in self._tables.values() if t.state is State.SET_ASIDE]
            namesakes = sorted((t for t in aside if t.name == name), key=lambda t: t.since)
            for table in namesakes[_KEPT_ASIDE:-_KEPT_ASIDE]:
                self.remove(table)
        self.remove(self.followed(name))
        self._changed |= self.waiting.pop(name, None) is not None

    def expire(self) -> None:
        for table in list(self._tables.values()):
            days = (time.time() - table.since) / 86_400
            if table.state is State.SET_ASIDE and days > self.rules.set_aside_days:
                self.remove(table)

    def _select_anew(self) -> None:
        for name in self.names():
            table = self.followed(name)
            if table and table.state is State.WATCHED:
                if self.mirrors(name):
                    self.wait(name, Wait("the config now includes it"))
            elif not self.mirrors(name):
                self.forget(name)
                if self.matters(name):
                    self.wait(name, Wait("the config now leaves it out"))

    def _settle(self, table: Table, referenced: set[str]) -> None:
        before = self.catalog.tables.get(table.stored)
        try:
            settled = replace(
                table, settings=settings_of(table, referenced, self.rules, self.heirs)
            )
            if before is None or fits(before, settled):
                if settled.settings != table.settings:
                    self.put(settled)
                return
            wait = Wait("its settings, or a column that they mention, changed")
        except TableFault as fault:
            wait = Wait(str(fault), held=True)
        if before:  # Its stored rows are those of the definition that was last published.
            self.put(replace(table, definition=before.definition, settings=before.settings))
        else:
            self.remove(table)
        self.wait(table.name, wait)

    def _hold_namesakes(self) -> None:
        by_view: dict[Name, list[Table]] = {}
        for table in self._followed.values():
            if table.state is not State.WATCHED:
                by_view.setdefault(table.view, []).append(table)
        for view, tables in by_view.items():
            origin_columns = {table.settings.origin_column for table in tables}
            if len(tables) > 1 and (len(origin_columns) > 1 or "" in origin_columns):
                reason = (
                    f"the config gives another table the name {view} too. Rename one, or give"
                    " them the same origin_column to read them as one"
                )
                renamed = (table.name for table in tables if table.settings.shown_as)
                self.wait_all(renamed, Wait(reason, held=True))

    def _hold_back_orphans(self) -> None:
        """With no definition of a parent, nothing says which changes cascade through it."""
        while orphans := [
            (table.name, key.parent)
            for table in self._followed.values()
            for key in table.definition.foreign_keys
            if key.acts and key.parent in self.waiting and key.parent not in self._shown
        ]:
            for name, parent in orphans:
                cause = self.waiting[parent]
                reason = f"its foreign key depends on {parent} ({cause.reason})"
                self.wait(name, replace(cause, reason=reason))
