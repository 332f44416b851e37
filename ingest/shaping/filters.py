"""Keeps the changes of the rows that match. A row that stops matching is deleted."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from changes.arrow import blank
from changes.catalog import Table
from changes.messages import ABSENT, FLAGS, SIGN, Flag, Presence
from ingest.presence import presences, with_presences

if TYPE_CHECKING:
    from ingest.shaping.conditions import Condition

Mask = NDArray[np.bool_]


class Filtered(NamedTuple):
    rows: pa.Table
    unknown: pa.Table
    """New images that were left out because only MySQL can say what the row now is."""


def matching(condition: "Condition", rows: pa.Table) -> Mask:
    numbered = rows.select(condition.columns).append_column("#", pa.array(np.arange(len(rows))))
    chosen = np.zeros(len(rows), np.bool_)
    chosen[numbered.filter(condition.arrow)["#"].to_numpy()] = True
    return chosen


def filtered(
    table: Table, condition: "Condition", rows: pa.Table, referenced: set[str]
) -> Filtered:
    """An UPDATE of a column that the condition reads comes as a pair.

    `referenced` are the columns that other tables' foreign keys act upon.
    """
    columns = table.definition.columns
    presence, flags = presences(rows, len(columns)), rows[FLAGS].to_numpy().copy()
    absent = presence[:, [c.stored in condition.columns for c in columns]] != Presence.LOGGED
    known, partial = absent.sum(axis=1) == 0, presence.sum(axis=1) > 0
    match, old = matching(condition, rows) & known, rows[SIGN].to_numpy() < 0
    keep = np.where(old, match | ~known, match)
    unknown = ~old & ~known

    olds = np.flatnonzero(old & (flags & Flag.PAIRED.value > 0))
    news = olds + 1
    # A partial image can be completed only from a stored row. If it leaves the condition's
    # columns alone and there is no such row, the applier rightly drops it.
    as_before = absent[news].all(axis=1)
    completable = np.where(as_before, keep[olds], match[olds] & match[news])
    keep[news] = np.where(partial[news], completable, match[news])
    unknown[news] = partial[news] & ~as_before & ~completable & (match[news] | ~known[news])
    apart = ~(keep[olds] & keep[news]) | (~known[olds] & ~partial[news])
    flags[olds[apart]] = flags[news[apart]] = 0
    rows = rows.set_column(rows.schema.get_field_index(FLAGS), FLAGS, pa.array(flags))

    # The children of a row that is not mirrored may be, so its deletion has to be known.
    for_cascades = (flags == Flag.CASCADES.value) & ~keep & bool(referenced)
    kept = _blanked(table, rows, for_cascades, referenced) if for_cascades.any() else rows
    return Filtered(kept.filter(keep | for_cascades), new_keys(table, rows, unknown))


def new_keys(table: Table, rows: pa.Table, chosen: Mask) -> pa.Table:
    """Of these new images. Where one leaves out a key column, the old image before it has that."""
    definition, news = table.definition, np.flatnonzero(chosen)
    presence = presences(rows.take(news), len(definition.columns))
    keys = {}
    for at, column in enumerate(definition.columns):
        if column.stored in definition.key:
            whose = news - ((presence[:, at] == Presence.ABSENT) & (news > 0))
            for name in {column.stored, column.exact} & {*rows.column_names}:
                keys[name] = rows[name].take(whose)
    return pa.table(keys)


def moved(table: Table, rows: pa.Table) -> Mask:
    """The partial new images that have another key than their old ones."""
    definition = table.definition
    presence, chosen = presences(rows, len(definition.columns)), np.zeros(len(rows), np.bool_)
    is_paired = rows[FLAGS].to_numpy() & Flag.PAIRED.value > 0
    news = np.flatnonzero(is_paired & (rows[SIGN].to_numpy() > 0) & presence.any(axis=1))
    for at, column in enumerate(definition.columns):
        if column.stored in definition.key:
            for name in {column.stored, column.exact} & {*rows.column_names}:
                differs = pc.not_equal(rows[name].take(news - 1), rows[name].take(news)).to_numpy()
                chosen[news] |= differs & (presence[news, at] == Presence.LOGGED)
    return chosen


def _blanked(table: Table, rows: pa.Table, chosen: Mask, referenced: set[str]) -> pa.Table:
    columns = table.definition.columns
    presence = presences(rows, len(columns)).copy()
    arrays = dict(zip(rows.column_names, rows.columns, strict=True))
    for at, column in enumerate(columns):
        if column.stored not in (*table.definition.key, *referenced):
            presence[chosen, at] = Presence.ABSENT
            arrays[column.stored] = pc.if_else(chosen, blank(column), arrays[column.stored])
            if column.exact in arrays:
                empty = pa.scalar(b"", pa.large_binary())
                arrays[column.exact] = pc.if_else(chosen, empty, arrays[column.exact])
    arrays.pop(ABSENT, None)
    return with_presences(pa.table(arrays), presence)
