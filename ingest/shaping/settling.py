"""Works out a table's settings, and whether its stored rows still fit them."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from changes.catalog import Table
from changes.errors import TableFault
from changes.schema import Column, Definition
from changes.settings import Settings
from ingest.shaping.heirs import Heirs
from ingest.shaping.masks import Masks, check_maskable
from ingest.shaping.rules import Rules

if TYPE_CHECKING:
    from ingest.shaping.conditions import Condition


def settings_of(table: Table, referenced: set[str], rules: Rules, heirs: Heirs) -> Settings:
    """`referenced` are its columns that other tables' foreign keys act upon, by stored name."""
    definition, settings = table.definition, rules.settings(table.name)
    hidden = heirs.hidden(table.name, definition)
    keys = {*referenced, *(() if definition.keyless else definition.key)}
    keys |= {stored for key in definition.foreign_keys if key.acts for stored in key.columns}
    for stored, masks in hidden.items():
        column = definition.by_stored[stored]
        if stored in keys:
            raise TableFault(
                f"{column.name} is part of its key or of a cascading foreign key, so it cannot be"
                " excluded or masked. Leave the column in, or the table out"
            )
        if masks:
            check_maskable(column)
    masked = tuple(sorted(stored for stored, masks in hidden.items() if masks))
    excluded = tuple(sorted(hidden.keys() - masked))
    if {*definition.key} <= {*excluded}:
        raise TableFault("all of its columns are excluded. Leave the table out instead")
    settings = replace(
        settings,
        excluded=excluded,
        masked=masked,
        mask_id=Masks(rules.mask_key).id if masked else "",
    )
    condition_of(settings, definition)
    return settings


def condition_of(settings: Settings, definition: Definition) -> "Condition | None":
    if not settings.where:
        return None
    from ingest.shaping.conditions import Condition  # Its parser takes a moment to load.

    return Condition(settings.where, definition)


def fits(old: Table, new: Table) -> bool:
    """Whether rows that were stored for `old` are those that `new` calls for."""
    common = old.definition.by_stored.keys() & new.definition.by_stored.keys()

    def as_stored(table: Table) -> tuple[Settings, set[Column]]:
        settings = table.settings
        masked = tuple(stored for stored in settings.masked if stored in common)
        return replace(
            settings,
            shown_as=None,
            origin_column="",
            history_days=bool(settings.history_days),  # A new copy would lose the history.
            excluded=tuple(stored for stored in settings.excluded if stored in common),
            masked=masked,
            mask_id=settings.mask_id if masked else "",
        ), _mentioned(table)

    # The mask of 1.5 is not that of 1.50.
    return as_stored(old) == as_stored(new) and all(
        old.definition.by_stored[stored].scale == new.definition.by_stored[stored].scale
        for stored in common.intersection(new.settings.masked)
    )


def _mentioned(table: Table) -> set[Column]:
    """A word that only looks like a column's name costs at worst a needless copy."""
    text = " ".join(table.settings.expressions).lower()
    return {
        replace(column, default=None, labels=(), length=column.length * (not column.collation))
        for column in table.definition.columns
        if text.strip() and re.search(rf"(?<!\w){re.escape(column.name.lower())}(?!\w)", text)
    }
