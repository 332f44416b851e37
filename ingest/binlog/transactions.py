"""Regroups events into stretches of whole transactions, and marks what was rolled back.

Only a transaction too large to hold comes in pieces, none of which but the last has an end.
"""

from collections.abc import Iterator

import numpy as np

from ingest.binlog.compression import inflated
from ingest.binlog.events import Events, joined
from ingest.kernels.events import BETWEEN, HEADER, TABLE_ID_SIZE, Role, classify

LARGEST_HELD = 32 << 20


class Transactions:
    def __init__(self) -> None:
        self._state = BETWEEN
        self._held: list[Events] = []
        """The start of a transaction, or the table maps that the rest of a large one refers to."""
        self._in_pieces = False

    def regroup(self, received: Events) -> Iterator[Events]:
        for events in inflated(received):
            self._state = classify(events.cells, self._state, events.roles, events.ends)
            if self._held and events.ends.any():
                # Its end goes on its own, so that what follows is whole transactions, uncopied.
                end = int(events.ends.argmax()) + 1
                yield self._release(events[:end].detached())
                self._in_pieces, events = False, events[end:]
            whole = events.whole()
            if whole:
                yield self._release(events[:whole])
            if whole < len(events):
                yield from self._hold(events[whole:])

    def _hold(self, events: Events) -> Iterator[Events]:
        if sum(part.size for part in (*self._held, events)) < LARGEST_HELD:
            self._held.append(events.detached())
            return
        piece = self._release(events)
        self._in_pieces, self._held = True, [_latest_table_maps(piece).detached()]
        yield piece

    def _release(self, events: Events) -> Events:
        events, self._held = joined([*self._held, events]), []
        if events.where(Role.ROLLBACK, Role.ROLLBACK_TO):
            _mark_undone(events, self._in_pieces)
        return events


def _latest_table_maps(events: Events) -> Events:
    maps = events[events.roles == Role.TABLE_MAP][::-1]
    table_ids = maps.bytes_at(maps.starts + HEADER, TABLE_ID_SIZE)
    return maps[np.unique(table_ids, axis=0, return_index=True)[1]]


def _mark_undone(events: Events, began_earlier: bool) -> None:
    """MySQL logs a rollback, rather than cut the rows out, if it also wrote to a MyISAM table."""
    savepoints: dict[bytes, int] = {}
    for index in events.where(Role.SAVEPOINT, Role.ROLLBACK, Role.ROLLBACK_TO):
        start = events.transaction_start(index)
        name = events.query(index).sql.removeprefix(b"SAVEPOINT ").removeprefix(b"ROLLBACK TO ")
        name = name.strip(b'`"').lower()
        if events.roles[index] == Role.SAVEPOINT:
            savepoints[name] = index
            continue
        if events.roles[index] == Role.ROLLBACK:
            back_to = -1 if began_earlier else start
        else:
            back_to = savepoints.get(name, -1)
        if back_to < start:
            events.roles[index] = Role.UNDOES_UNKNOWN
        else:
            undone = events.roles[back_to:index]
            undone[undone == Role.ROWS] = Role.UNDONE_ROWS
