"""How far the target is behind MySQL, and at which stage the changes are waiting.

Lag is the age of the last durable commit, so it grows by itself whenever commits stop.

A commit's times are by capture's clock. An applier takes that clock to be its own until the
stream proves otherwise: no commit is read before it was sent, and none that is read after the end
of the topic was seen can have been sent long before that.
"""

import time
from collections import deque
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from changes.messages import Commit

_SENDING_SECONDS = 0.5
"""Allowed for the way from capture to the broker. A smaller skew may go unnoticed."""


class Role(StrEnum):
    DIRECT = "direct"
    CAPTURE = "capture"
    APPLY = "apply"


class Lag(NamedTuple):
    total: float
    stages: dict[str, float]
    """Those that this process can see. They add up to the total."""


class LagMeter:
    """The caller keeps two threads from using it at once."""

    def __init__(self, role: Role, clock: Callable[[], float] = time.time) -> None:
        self._role, self._clock = role, clock
        self._started = clock()
        self.skew = 0.0
        """How far our clock is ahead of capture's."""
        self._durable: Commit | None = None
        self._read: Commit | None = None
        self._waiting: deque[tuple[int, float]] = deque()
        """The version of each commit that is read and not yet durable, and when it was read."""
        self._target_failing_since: float | None = None
        self._opening_since: float | None = self._started
        self._ends_seen: deque[float] = deque(maxlen=2)

    @property
    def has_seen_the_end(self) -> bool:
        return bool(self._ends_seen)

    def opening(self) -> None:
        self._opening_since = self._clock()

    def opened(self, last: Commit | None) -> None:
        self._opening_since, self._read = None, last
        if last is None or self._durable is None or last.as_of > self._durable.as_of:
            self._durable = last

    def read(self, commit: Commit) -> None:
        # The first end may have been seen for an answer that was long on its way.
        if len(self._ends_seen) == 2 and commit.sent:
            self.skew = max(self.skew, self._ends_seen[0] - commit.sent - _SENDING_SECONDS)
        self.saw(commit)
        self._read = commit
        self._waiting.append((commit.version, self._clock()))

    def saw(self, commit: Commit) -> None:
        """Any commit of the topic. The newer it is, the more it proves."""
        if self._role is Role.APPLY and commit.sent:
            self.skew = min(self.skew, self._clock() - commit.sent)

    def read_all(self) -> None:
        if self._role is Role.APPLY:
            self._ends_seen.append(self._clock())

    def durable(self, commit: Commit) -> float | None:
        """Returns how long the oldest of the commits up to this one had waited."""
        if not self._waiting or self._waiting[0][0] > commit.version:
            return None
        waited = self._clock() - self._waiting[0][1]
        while self._waiting and self._waiting[0][0] <= commit.version:
            self._waiting.popleft()
        self._durable, self._target_failing_since = commit, None
        return waited

    def failed(self, at_source: bool) -> None:
        self._target_failing_since = None if at_source else self._at_target_since() or self._clock()
        self._waiting.clear()
        self._ends_seen.clear()  # The next run reads some commits for the second time.

    def lag(self) -> Lag:
        now = self._clock()
        as_of = self._durable.as_of + self.skew if self._durable else self._started
        total = max(0.0, now - as_of)
        at_target = _within(now - (self._at_target_since() or now), total)
        rest = total - at_target
        if self._role is Role.DIRECT:
            return Lag(total, {"capture": rest, "apply": at_target})
        if self._role is Role.CAPTURE:
            return Lag(total, {"capture": rest, "kafka": at_target})
        capture = _within(self._lag_of_capture(), rest)
        return Lag(total, {"capture": capture, "kafka": rest - capture, "apply": at_target})

    def _at_target_since(self) -> float | None:
        oldest = self._waiting[0][1] if self._waiting else None
        return self._target_failing_since or oldest or self._opening_since

    def _lag_of_capture(self) -> float:
        """When the last commit was sent, or later, when the topic was seen to have no other."""
        if self._read is None:
            return self._ends_seen[-1] - self._started if self._ends_seen else 0
        silent_until = self._ends_seen[0] - self.skew if self._ends_seen else 0
        return max(self._read.sent, silent_until) - self._read.as_of


def _within(seconds: float, most: float) -> float:
    return min(max(seconds, 0.0), most)
