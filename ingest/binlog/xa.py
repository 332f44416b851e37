"""Moves the rows of each XA transaction from where it was prepared to where it commits.

Small ones wait in memory. Any other is read from the binlog again, which also serves after a
restart, so a checkpoint needs only the place where each prepared transaction begins.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ingest.binlog.events import Events, Reader, joined
from ingest.binlog.position import Position
from ingest.kernels.core import Malformed
from ingest.kernels.events import HEADER, Role

_KEPT_BYTES = 64 << 20
_OUTCOME = re.compile(rb"XA (COMMIT|ROLLBACK) X'([0-9a-f]*)',X'([0-9a-f]*)',(\d+)", re.IGNORECASE)
_CHANGES = np.zeros(len(Role), np.bool_)
_CHANGES[
    [Role.TABLE_MAP, Role.ROWS, Role.UNDONE_ROWS, Role.STATEMENT, Role.UNKNOWN, Role.UNDOES_UNKNOWN]
] = True

Reread = Callable[[Position], Iterable[Events]]
"""The pieces of the first transaction after a position; none if the binlog no longer has it."""


@dataclass
class _Prepared:
    xid: str
    start: Position
    changes: Events | None = None
    settled_at: Position | None = None


class XaTransactions:
    def __init__(self, prepared: dict[str, Position], at: Position | None, reread: Reread) -> None:
        self._prepared = {xid: _Prepared(xid, start) for xid, start in prepared.items()}
        self._settled: list[_Prepared] = []
        """Those of the latest stretch. A commit may still be made from before their outcome."""
        self._reread = reread
        self._last_end = at
        self._open_since: Position | None = None

    def prepared_at(self, position: Position) -> dict[str, Position]:
        return {
            each.xid: each.start
            for each in (*self._prepared.values(), *self._settled)
            if each.start < position and (each.settled_at is None or position < each.settled_at)
        }

    def reorder(self, events: Events) -> Iterator[Events]:
        self._settled = []
        parts: list[Events] = []
        done = 0
        began: int | None = None
        for index in events.where(Role.XA_START, Role.XA_PREPARE, Role.XA_OUTCOME):
            committed = None
            if events.roles[index] == Role.XA_START:
                began = index
                start = events.transaction_start(index)
                self._open_since = events.position_after(start - 1) if start else self._last_end
            elif events.roles[index] == Role.XA_PREPARE:
                committed = self._prepare(events, began, index)
                began = None
            else:
                committed = self._settle(events, index)
            if committed is None:
                continue
            parts.append(events[done:index])
            done = index
            if committed.changes is not None:
                parts.append(_placed(committed.changes, events, index))
                continue
            # What came before is sent on its own: a piece with no end holds one transaction only.
            before = joined(parts)
            yield before[: before.whole()]
            parts = [before[before.whole() :]]
            yield from self._read_again(committed, events, index)
        if self._open_since:
            _hide(events[began or 0 :])
        if events.whole():
            self._last_end = events.position_after(events.whole() - 1)
        yield joined([*parts, events[done:]])

    def _prepare(self, events: Events, began: int | None, index: int) -> _Prepared | None:
        """Returns the transaction if it commits here, in one phase."""
        fields = Reader(events.event(index), HEADER)
        one_phase, form, gtrid_size, bqual_size = (fields.integer(size) for size in (1, 4, 4, 4))
        xid = f"{fields.take(gtrid_size).hex()},{fields.take(bqual_size).hex()},{form}"
        if self._open_since is None:
            raise Malformed("an XA transaction is prepared that never began")
        prepared = _Prepared(xid, self._open_since)
        body = events[began or 0 : index]
        if began is not None and (one_phase or self._kept_bytes() + body.size < _KEPT_BYTES):
            prepared.changes = body[_CHANGES[body.roles]].detached()
        _hide(body)
        self._open_since = None
        if one_phase:
            return prepared
        self._prepared[xid] = prepared
        return None

    def _settle(self, events: Events, index: int) -> _Prepared | None:
        """Returns the transaction if it commits."""
        outcome = _OUTCOME.match(events.query(index).sql)
        if not outcome:
            raise Malformed("an XA statement is not one that MySQL logs")
        commits = outcome[1].upper() == b"COMMIT"
        prepared = self._prepared.pop(b",".join(outcome.groups()[1:]).decode().lower(), None)
        if prepared:
            prepared.settled_at = events.position_after(index)
            self._settled.append(prepared)
        elif commits:
            events.roles[index] = Role.XA_UNKNOWN
        return prepared if commits else None

    def _read_again(self, prepared: _Prepared, events: Events, index: int) -> Iterator[Events]:
        found = False
        for piece in self._reread(prepared.start):
            found = True
            yield _placed(piece[_CHANGES[piece.roles]], events, index)
        if not found:
            events.roles[index] = Role.XA_UNKNOWN

    def _kept_bytes(self) -> int:
        return sum(len(each.changes.data) for each in self._prepared.values() if each.changes)


def _hide(events: Events) -> None:
    events.roles[_CHANGES[events.roles]] = Role.NONE


def _placed(changes: Events, events: Events, index: int) -> Events:
    offsets = np.full(len(changes), events.offsets[index])
    return replace(
        changes, file=events.file, offsets=offsets, ends=np.zeros(len(changes), np.bool_)
    )
