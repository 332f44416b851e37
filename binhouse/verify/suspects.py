"""Decides whether rows that did not match are wrong, or were only read at different moments.

Each round reads them in MySQL, waits until the target has all that MySQL had, and reads them there.

- A row is equal if the target has it as MySQL had it at any of the readings.
- It is different if the target did not write it at all during the round. The target then claims
  that the row was so throughout, and so also when MySQL was read.
- Otherwise it is changing. MySQL is then read many times a round, to catch the very state that the
  target will show. And a column that holds still in MySQL, but that the target has otherwise
  round after round, is different whatever the rest of the row does.
"""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from binhouse.verify.lag import Lag
from binhouse.verify.layout import Cells, Key, State
from binhouse.verify.view_rows import ViewRows

MOST_ROUNDS_IN_VAIN = 100

_ROUNDS_FOR_A_STILL_COLUMN = 12
_SAMPLING_SECONDS = 0.1


class Finding(NamedTuple):
    key: Key
    in_mysql: State
    in_view: State
    places: Collection[int] | None = None
    """The fields that are known to differ, if the others are changing."""


@dataclass
class _Suspect:
    last: State = frozenset()
    seen: set[int] = field(default_factory=set)
    """A hash of each state that MySQL has shown."""
    still: dict[int, bytes | None] | None = None
    """The cells that MySQL has always shown and the target never has, by place."""

    def see_in_mysql(self, state: State) -> None:
        self.last, cells = state, _only_row(state)
        self.seen.add(hash(state))
        before = dict(enumerate(cells)) if self.still is None else self.still
        self.still = {i: cell for i, cell in before.items() if cells and cells[i] == cell}

    def see_in_view(self, state: State) -> None:
        cells = _only_row(state)
        self.still = {i: c for i, c in (self.still or {}).items() if cells and cells[i] != c}


class Trial:
    def __init__(
        self,
        keys: Collection[Key],
        read_mysql: Callable[[Collection[Key]], dict[Key, State]],
        is_cheap: Callable[[Key], bool],
        view: ViewRows,
        lag: Lag,
    ) -> None:
        self._read_mysql, self._is_cheap, self._view, self._lag = read_mysql, is_cheap, view, lag
        self.undecided = {key: _Suspect() for key in keys}

    def findings(self) -> Iterator[Finding]:
        rounds = in_vain = 0
        while self.undecided and in_vain < MOST_ROUNDS_IN_VAIN:
            before = len(self.undecided)
            yield from self._round(rounds)
            rounds, in_vain = rounds + 1, in_vain + 1 if len(self.undecided) == before else 0

    def _round(self, number: int) -> Iterator[Finding]:
        # Most suspects are cleared in the first round, which therefore spares all that it can.
        since = self._lag.visible_version() if number else None
        self._read(self.undecided)
        sampled = list(filter(self._is_cheap, self.undecided)) if number else []
        self._lag.catch_up((lambda: self._sample(sampled)) if sampled else None)
        in_view = self._view.states(self.undecided)
        for key, state in in_view.items():
            self.undecided[key].see_in_view(state)
            if hash(state) in self.undecided[key].seen:
                del self.undecided[key]
        if not self.undecided or (since is None and self._lag.may_advance):
            return
        changing = set()
        if since is not None and self._lag.may_advance:
            changing = self._view.written(self.undecided, since)
        for key in sorted(self.undecided, key=_roughly_in_order):
            suspect = self.undecided[key]
            if key not in changing:
                yield Finding(key, self.undecided.pop(key).last, in_view[key])
            elif suspect.still and number >= _ROUNDS_FOR_A_STILL_COLUMN:
                yield Finding(key, self.undecided.pop(key).last, in_view[key], suspect.still)

    def _sample(self, keys: Collection[Key]) -> None:
        end = time.monotonic() + _SAMPLING_SECONDS
        while time.monotonic() < end:
            self._read(keys)

    def _read(self, keys: Collection[Key]) -> None:
        for key, state in self._read_mysql(keys).items():
            self.undecided[key].see_in_mysql(state)


def _roughly_in_order(key: Key) -> list[tuple[int, bytes]]:
    return [(len(cell or b""), cell or b"") for cell in key.cells]


def _only_row(state: State) -> Cells:
    return next(iter(state))[0] if len(state) == 1 else ()
