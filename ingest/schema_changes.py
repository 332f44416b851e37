"""What each statement in the binlog does to the catalog."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from changes.catalog import State, Table, Wait
from changes.schema import Definition, ForeignKey, Name
from ingest.ddl import effects as ddl
from ingest.ddl.create import like
from ingest.ddl.foreign_keys import renamed_table
from ingest.tables import Tables

_UNFOLLOWED = Wait("its definition changed in a way that only a new copy can follow")
_UNSEEN = Wait("it is new")


@dataclass
class SchemaChanges:
    tables: Tables
    collation: str | None
    """The default of the address's database, if known."""
    unlisted: bool
    """MySQL may have tables that the catalog does not name."""

    def lose_track(self, reason: str) -> None:
        """Anything may have changed."""
        self.tables.wait_all(self.tables.names(), Wait(reason))
        self.unlisted = True

    def follow(self, effects: list[ddl.Effect], mid_transaction: bool) -> list[Table]:
        """Returns the new tables that must stay out of sight until their transaction ends."""
        tables = self.tables
        displaced = [tables.shown(e.old) for e in effects if isinstance(e, ddl.Rename)]
        created = []
        for effect in effects:
            match effect:
                case ddl.Create() | ddl.CreateLike():
                    state = State.COPYING if mid_transaction else State.LIVE
                    created.append(self._create(effect, state))
                case ddl.Alter():
                    self._alter(effect)
                case ddl.Rename(old, new):
                    self._rename(old, new)
                case ddl.Truncate(name):
                    self._truncate(name)
                case ddl.Drop(name):
                    tables.forget(name)
                case ddl.DropDatabase(database):
                    self._drop_database(database)
                case ddl.DatabaseCollation(database, collation, if_not_exists):
                    if database == tables.rules.database and not if_not_exists:
                        self.collation = collation
                case ddl.Unsure(name):
                    self._wait(name, _UNFOLLOWED)
                case ddl.AnyWrite(what):
                    self.lose_track(
                        f"a connection logged {what} as a statement, which can reach any table;"
                        " keep binlog_format = ROW in every session"
                    )
        for table in filter(None, displaced):
            self._keep_showing(table)
        return [table for table in created if table and table.state is State.COPYING]

    def _wait(self, name: Name, wait: Wait) -> None:
        if self.tables.matters(name):
            self.tables.wait_all([name], wait)

    def _create(self, effect: ddl.Create | ddl.CreateLike, state: State) -> Table | None:
        tables, name = self.tables, effect.name
        if not tables.matters(name) or (effect.if_not_exists and name in tables.names()):
            return None
        if isinstance(effect, ddl.CreateLike):
            model = self._settled(effect.like)
            definition = like(model.definition) if model else None
        else:
            is_home = name.database == tables.rules.database
            definition = effect.define(self.collation if is_home else None)
        tables.forget(name)
        if definition is None or (effect.if_not_exists and self.unlisted):
            tables.wait(name, _UNSEEN)
            return None
        self._watch_parents(definition.foreign_keys)
        return tables.add(name, definition, state)

    def _alter(self, effect: ddl.Alter) -> None:
        table = self._settled(effect.name)
        definition = effect.change(table.definition) if table else None
        if table and definition:
            if definition != table.definition:
                self.tables.put(replace(table, definition=definition))
                self._watch_parents(set(definition.foreign_keys) - {*table.definition.foreign_keys})
                self._rename_referenced_columns(table, definition)
        else:
            self._wait(effect.name, _UNFOLLOWED)
            if effect.references:
                reason = f"its parent {effect.name} has a new foreign key"
                children = self.tables.children(effect.name)
                self.tables.wait_all((child.name for child in children), Wait(reason))
        if effect.new_name and effect.new_name != effect.name:
            self._rename(effect.name, effect.new_name)

    def _rename(self, old: Name, new: Name) -> None:
        tables = self.tables
        for child in self._referring_to(old):
            keys = child.definition.foreign_keys
            self._set_keys(child, [replace(k, parent=new) if k.parent == old else k for k in keys])
        table = self._settled(old)
        tables.forget(new)
        if table and tables.mirrors(old) == tables.mirrors(new):
            tables.put(
                replace(table, name=new, definition=renamed_table(table.definition, old, new))
            )
            return
        frozen = tables.shown(old)
        tables.forget(old)
        if frozen and frozen.state is State.FROZEN and tables.mirrors(new):
            tables.put(replace(frozen, name=new))
        self._wait(new, _UNSEEN)

    def _keep_showing(self, displaced: Table) -> None:
        """When a table that has yet to be copied is renamed over it, readers keep the old one."""
        tables, name = self.tables, displaced.name
        newcomer = tables.shown(name)
        if name in tables.waiting and not (newcomer and newcomer.stored == displaced.stored):
            tables.remove(newcomer)  # A tool's working table is frozen while it is still empty.
            for moved in tables.known().values():
                if moved.stored == displaced.stored:
                    tables.wait_all([moved.name], _UNSEEN)
            # Its foreign keys are not those of the table that now has the name.
            children = (child.name for child in tables.children(name))
            tables.wait_all(children, Wait(f"its parent {name} was replaced"))
            tables.put(replace(displaced, state=State.FROZEN))

    def _truncate(self, name: Name) -> None:
        table = self._settled(name)
        if table is None:
            self._wait(name, Wait("it was truncated while it was being copied"))
        elif table.state is State.LIVE:
            self.tables.forget(name)
            self.tables.add(name, table.definition, State.LIVE)

    def _drop_database(self, database: str) -> None:
        for name in self.tables.names():
            if name.database == database:
                self.tables.forget(name)
        if database == self.tables.rules.database:
            self.collation = None

    def _settled(self, name: Name) -> Table | None:
        """A definition that was read for a copy may already include the statement at hand."""
        table = self.tables.followed(name)
        return table if table and table.state is State.LIVE else None

    def _watch_parents(self, keys: Iterable[ForeignKey]) -> None:
        for key in keys:
            known = self.tables.mirrors(key.parent) or self.tables.followed(key.parent)
            if key.acts and not known:
                self.tables.wait_all([key.parent], _UNSEEN)

    def _rename_referenced_columns(self, parent: Table, changed: Definition) -> None:
        names = {
            column.name.lower(): changed.by_stored[column.stored].name
            for column in parent.definition.columns
            if column.stored in changed.by_stored
        }

        def renamed(key: ForeignKey) -> ForeignKey:
            columns = tuple(names.get(name.lower(), name) for name in key.parent_columns)
            return replace(key, parent_columns=columns) if key.parent == parent.name else key

        for table in self._referring_to(parent.name):
            if table.name != parent.name:
                self._set_keys(table, list(map(renamed, table.definition.foreign_keys)))

    def _referring_to(self, parent: Name) -> list[Table]:
        return [
            table
            for table in self.tables.known().values()
            if any(key.parent == parent for key in table.definition.foreign_keys)
        ]

    def _set_keys(self, table: Table, keys: list[ForeignKey]) -> None:
        if tuple(keys) == table.definition.foreign_keys:
            return
        if table.state in (State.LIVE, State.FROZEN):
            definition = replace(table.definition, foreign_keys=tuple(keys))
            self.tables.put(replace(table, definition=definition))
        else:  # Its keys were read at some later point, and may be past this change.
            self.tables.wait(table.name, Wait("a table that it refers to changed during its copy"))
