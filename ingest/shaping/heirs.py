"""Which columns are hidden. One stays hidden under a new name, and in a table made like its own."""

from collections.abc import Iterable

from changes.errors import TableFault
from changes.schema import Definition, Name
from changes.settings import Heir
from changes.spelling import suggestion
from ingest.ddl import effects as ddl
from ingest.ddl.column_names import ColumnNames
from ingest.shaping.rules import Rules, is_pattern, matches, original_of


class Heirs:
    def __init__(self, rules: Rules, heirs: Iterable[Heir]) -> None:
        self._rules = rules
        self.all = {heir for heir in heirs if heir.entry in rules.hidden(heir.named_table)}

    def follow(self, effect: ddl.Effect, column_names: ColumnNames) -> None:
        """For any table, mirrored or not, and whether or not its rows can follow."""
        match effect:
            case ddl.Drop(name) | ddl.Create(name, False):
                self._forget(name)
            case ddl.CreateLike(name, model, if_not_exists):
                if not if_not_exists:
                    self._forget(name)
                self._pass_on(model, name)
            case ddl.Rename(old, new):
                self._pass_on(old, new)
            case ddl.Alter(name):
                self.all |= {
                    heir._replace(column=new or "")
                    for heir in self._of(name)
                    for old, new in column_names
                    if matches(heir.column, old)
                }
                if effect.new_name:
                    self._pass_on(name, effect.new_name)

    def hidden(self, name: Name, definition: Definition) -> dict[str, bool]:
        """By stored name, whether it is only masked. A fault if one may have slipped away."""
        heirs, hidden = self._of(name), dict[str, bool]()
        accounted = {heir[2:] for heir in heirs if not heir.column or is_pattern(heir.entry)}
        for heir in heirs:
            for column in definition.columns:
                if matches(heir.column, column.name.lower()):
                    masks = self._rules.hidden(heir.named_table)[heir.entry]
                    hidden[column.stored] = hidden.get(column.stored, True) and masks
                    accounted.add(heir[2:])
                    self.all.add(heir._replace(column=column.name.lower()))
        for heir in heirs:
            expected = heir in self.all or heir.entry in self._rules.must_exist(heir.named_table)
            if expected and heir[2:] not in accounted:
                hint = suggestion(heir.entry, (column.name for column in definition.columns))
                raise TableFault(
                    f"it has no column {heir.entry}, which the config hides and which may be there"
                    f" under another name. Give the config that name in its place.{hint}"
                )
        return hidden

    def _of(self, name: Name) -> set[Heir]:
        heirs = {heir for heir in self.all if heir.table == name}
        heirs |= {Heir(name, entry.lower(), name, entry) for entry in self._rules.hidden(name)}
        if original := original_of(name):
            heirs |= {heir._replace(table=name) for heir in self._of(original)}
        return heirs

    def _forget(self, name: Name) -> None:
        self.all = {heir for heir in self.all if heir.table != name}

    def _pass_on(self, old: Name, new: Name) -> None:
        self.all |= {heir._replace(table=new) for heir in self._of(old) if self._is_real(heir)}

    def _is_real(self, heir: Heir) -> bool:
        """An entry for many tables says nothing of whether this one has such a column."""
        named = heir.entry in self._rules.must_exist(heir.named_table)
        return named or heir in self.all or is_pattern(heir.entry) or not heir.column
