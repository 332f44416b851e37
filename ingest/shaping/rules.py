"""What the config says of each name. Patterns are those of the shell, over `database.table`."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from changes.errors import Fatal
from changes.schema import Name
from changes.settings import Settings

ORIGIN_COLUMN = "_origin"

_SYSTEM = {"mysql", "sys", "information_schema", "performance_schema"}
_WORKING_TABLE = re.compile(r"_+(.+?)(?:_\d{14})?_(?:new|old|gho|del)")
"""As gh-ost and pt-online-schema-change name their copies of a table."""


@dataclass(frozen=True)
class Rule:
    pattern: str
    exclude_columns: tuple[str, ...] = ()
    mask_columns: tuple[str, ...] = ()
    rename: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those fields of `Settings` that it gives."""


@dataclass(frozen=True)
class Rules:
    database: str = ""
    """That of the source's address, and of each pattern that names none."""
    databases: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    rename_databases: dict[str, str] = field(default_factory=dict)
    tables: tuple[Rule, ...] = ()
    mask_key: bytes = field(default=b"", repr=False)
    set_aside_days: float = 3
    fingerprint: str = ""
    """Empty if there is no config."""

    @property
    def shapes_tables(self) -> bool:
        return bool(self.tables or self.include or self.exclude or self.rename_databases)

    def mirrors_database(self, database: str) -> bool:
        listed = database not in _SYSTEM and any(matches(p, database) for p in self.databases)
        return database == self.database or listed

    def mirrors(self, name: Name) -> bool:
        """A working table goes with the table that it is to replace."""
        names = list(_with_original(name))
        return (
            self.mirrors_database(name.database)
            and (not self.include or any(self._matches(p, n) for p in self.include for n in names))
            and not any(self._matches(p, n) for p in self.exclude for n in names)
        )

    def hidden(self, name: Name) -> dict[str, bool]:
        """The entries that hide its columns, and whether each only masks."""
        rules = self._of(name)
        masked = {entry: True for rule in rules for entry in rule.mask_columns}
        return masked | {entry: False for rule in rules for entry in rule.exclude_columns}

    def must_exist(self, name: Name) -> set[str]:
        """The entries that would hide nothing only if they were misspelt."""
        rules = (rule for rule in self._of(name) if not is_pattern(rule.pattern))
        entries = (e for rule in rules for e in (*rule.exclude_columns, *rule.mask_columns))
        return {entry for entry in entries if not is_pattern(entry)}

    def settings(self, name: Name) -> Settings:
        """All but what is hidden."""
        settings = Settings()
        if (original := original_of(name)) and not self._of(name):
            # Stored in the same way, it needs no new copy when it takes the original's place.
            settings = replace(self.settings(original), history_days=0, rollups=())
        database = self.rename_databases.get(name.database, name.database)
        shown_as, origin_column = Name(database, name.table), ""
        for rule in self._of(name):
            settings = replace(settings, **rule.settings)
            if rule.rename:
                to_database, _, table = rule.rename.rpartition(".")
                shown_as = Name(to_database or database, table)
                origin_column = ORIGIN_COLUMN if is_pattern(rule.pattern) else ""
            origin_column = rule.settings.get("origin_column", origin_column)
        return replace(
            settings, shown_as=None if shown_as == name else shown_as, origin_column=origin_column
        )

    def check_names(self, existing: Collection[Name]) -> Iterator[str]:
        """Refuses a name that looks misspelt. Yields the other patterns that match no table."""
        known = [str(name) for name in existing]
        for pattern in *self.include, *self.exclude, *(rule.pattern for rule in self.tables):
            if not any(self._matches(pattern, name) for name in existing):
                if near := not is_pattern(pattern) and self._nearest(pattern, known):
                    raise Fatal(
                        f"The config names the table {pattern}, which MySQL lacks. Did you mean"
                        f" {near}? If the table is yet to be made, write {pattern}* instead."
                    )
                yield pattern

    def _nearest(self, pattern: str, known: list[str]) -> str | None:
        """By the table's own name, or a long database name would make all tables look alike."""
        by_table = {full.rpartition(".")[2].lower(): full for full in known}
        found = get_close_matches(pattern.rpartition(".")[2].lower(), list(by_table), 1, 0.7)
        return by_table[found[0]] if found else None

    def _of(self, name: Name) -> list[Rule]:
        return [rule for rule in self.tables if self._matches(rule.pattern, name)]

    def _matches(self, pattern: str, name: Name) -> bool:
        if "." in pattern:
            return matches(pattern, str(name))
        return name.database == self.database and matches(pattern, name.table)


def matches(pattern: str, text: str) -> bool:
    return pattern == text or fnmatchcase(text, pattern)


def is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def original_of(name: Name) -> Name | None:
    found = _WORKING_TABLE.fullmatch(name.table)
    return Name(name.database, found[1]) if found else None


def _with_original(name: Name) -> Iterator[Name]:
    yield name
    if original := original_of(name):
        yield original
