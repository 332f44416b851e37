"""Spaces out the copies of a table that keeps needing them, to spare the source."""

import time
from typing import NamedTuple

from changes.schema import Name

_FREE_ATTEMPTS = 3
_ATTEMPTS_BEFORE_HELD = 6
_FORGOTTEN_AFTER_SECONDS = 900


class _Attempts(NamedTuple):
    number: int
    last: float


class Pacing:
    """The name None stands for listing the database."""

    def __init__(self, longest_pause: float) -> None:
        self._longest_pause = longest_pause
        self._attempts: dict[Name | None, _Attempts] = {}

    def note_attempt(self, name: Name | None) -> None:
        self._attempts[name] = _Attempts(self._recent(name) + 1, time.monotonic())

    def is_due(self, name: Name | None) -> bool:
        beyond = self._recent(name) - _FREE_ATTEMPTS
        if beyond < 0:
            return True
        pause = min(self._longest_pause, 2 ** min(beyond, 20))
        return bool(time.monotonic() >= self._attempts[name].last + pause)

    def tried(self, name: Name) -> bool:
        return name in self._attempts

    def keeps_failing(self, name: Name) -> bool:
        return self._recent(name) >= _ATTEMPTS_BEFORE_HELD

    def _recent(self, name: Name | None) -> int:
        number, last = self._attempts.get(name, (0, 0.0))
        return number if time.monotonic() < last + _FORGOTTEN_AFTER_SECONDS else 0
