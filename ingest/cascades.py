"""Finds the tables that a cascade may reach, but in which the applier could not follow it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from changes.catalog import Catalog, State, Table, Wait
from changes.links import UUID, Link, collated, links_by_parent
from changes.messages import ABSENT, FLAGS, Flag, Presence
from changes.schema import Action, Column, Name
from ingest.shaping.settling import condition_of

_UPDATE_TYPES, _DELETE_TYPES = {24, 31, 39}, {25, 32}


class _Trigger(NamedTuple):
    link: Link
    deletes: bool
    doubt: str
    """Why the applier cannot tell which parent rows changed; empty if it can."""
    from_store: bool
    """The applier learns it from the parent's stored rows, not from the message."""


class Cascades:
    def __init__(self, catalog: Catalog) -> None:
        self._followed = catalog.followed
        self._links = links_by_parent((catalog.shown | catalog.followed).values())

    def concerns(self, name: Name) -> bool:
        return name in self._links

    def of_undecoded(self, event_types: Mapping[Name, set[int]]) -> dict[Name, Wait]:
        """For the events of parents that are not followed."""
        return self._stale(
            [
                _Trigger(link, deletes, f"{name} is not being followed", False)
                for name, types in event_types.items()
                for deletes, wanted in ((True, _DELETE_TYPES), (False, _UPDATE_TYPES))
                if types & wanted
                for link in self._links[name]
            ]
        )

    def of_rows(self, tables: Mapping[str, pa.Table]) -> dict[Name, Wait]:
        return self._stale(
            [
                trigger
                for name, links in self._links.items()
                if name in self._followed and self._followed[name].stored in tables
                for link in links
                for trigger in _triggers(link, self._followed[name], tables)
            ]
        )

    def _stale(self, triggers: list[_Trigger]) -> dict[Name, Wait]:
        stale, seen = {}, set()
        while triggers:
            trigger = triggers.pop()
            link, child = trigger.link, trigger.link.child
            action = link.action(trigger.deletes)
            visit = child.stored, link.key.name, *trigger[1:]
            if action is Action.NOTHING or visit in seen:
                continue
            seen.add(visit)
            doubt = _doubt(trigger)
            if doubt and child.state in (State.LIVE, State.COPYING):
                reason = f"a cascade from {link.key.parent} may have reached it, and {doubt}"
                stale[child.name] = Wait(reason, needs_snapshot=child.state is State.COPYING)
            deletes = trigger.deletes and action is Action.CASCADE
            for onward in self._links.get(child.name, ()):
                changed = {column.stored for column in onward.parent_columns} & {*link.key.columns}
                if deletes or changed or not onward.parent_columns:
                    lost = f"it cannot be traced through {child.name}" if doubt else ""
                    triggers.append(_Trigger(onward, deletes, lost, True))
        return stale


def _doubt(trigger: _Trigger) -> str:
    link, child, parent = trigger.link, trigger.link.child, trigger.link.parent
    if trigger.doubt:
        return trigger.doubt
    if not (child.state is State.LIVE or (child.state is State.COPYING and child.snapshot)):
        return "it was being copied"
    if parent is None or not link.is_certain(trigger.deletes):
        return "the rows that it changes cannot be told with certainty"
    if parent.settings.where and (trigger.from_store or not trigger.deletes):
        return f"only some rows of {parent.name} are mirrored"
    edits = not trigger.deletes or link.key.on_delete is Action.SET_NULL
    condition = condition_of(child.settings, child.definition) if edits else None
    if condition and condition.columns.intersection(link.key.columns):
        return "it may have changed which of its rows are mirrored"
    together = parent.state is State.COPYING and parent.snapshot == child.snapshot > 0
    if trigger.from_store and not (parent.state is State.LIVE or together):
        return f"the rows of {parent.name} are not at hand"
    return ""


def _triggers(link: Link, parent: Table, tables: Mapping[str, pa.Table]) -> Iterator[_Trigger]:
    rows = tables[parent.stored]
    flags = rows[FLAGS].to_numpy()
    deleted = np.flatnonzero(flags == Flag.CASCADES)
    updated = np.flatnonzero(flags == Flag.CASCADES | Flag.PAIRED)
    if link.parent_columns:
        updated = updated[_changes_any(parent, link.parent_columns, rows, updated)]
    for deletes, olds in (True, deleted), (False, updated):
        if not len(olds):
            continue
        doubt, from_store = "", False
        for column in link.parent_columns:
            logged = olds[~_absent(parent, column, rows, olds)]
            from_store |= len(logged) < len(olds)
            if collated(column):
                both = logged if deletes else np.concatenate([logged, logged + 1])
                is_uuid = pc.match_substring_regex(rows[column.stored].take(both), UUID)
                if not pc.all(is_uuid, min_count=0).as_py():
                    doubt = f"{column.name} is matched under a collation"
        yield _Trigger(link, deletes, doubt, from_store)


def _changes_any(
    table: Table, columns: tuple[Column, ...], rows: pa.Table, olds: np.ndarray
) -> np.ndarray:
    changed = np.zeros(len(olds), np.bool_)
    for column in columns:
        differs = _absent(table, column, rows, olds)
        for name in {column.stored, column.exact} & {*rows.column_names}:
            before, after = rows[name].take(olds), rows[name].take(olds + 1)
            unequal = pc.fill_null(pc.not_equal(before, after), True)
            differs |= pc.and_(unequal, pc.is_valid(before)).to_numpy()
        changed |= differs & ~_absent(table, column, rows, olds + 1)
    return changed


def _absent(table: Table, column: Column, rows: pa.Table, chosen: np.ndarray) -> np.ndarray:
    if ABSENT not in rows.column_names:
        return np.zeros(len(chosen), np.bool_)
    at = table.definition.columns.index(column)
    presence = pc.binary_slice(rows[ABSENT].take(chosen), at, at + 1)
    absent: np.ndarray = pc.equal(presence, bytes([Presence.ABSENT])).to_numpy()
    return absent.copy()
