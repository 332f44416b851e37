"""The run loop: one thread reads the source, another applies to the target.

There is one way to recover from anything that may pass, and it is the way to start: ask the
target where it stands, and read from there.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from binhouse.relay import Relay
from binhouse.watch.lag import Role
from binhouse.watch.monitor import Monitor
from changes.catalog import Catalog, State
from changes.errors import Unavailable
from changes.messages import Commit, Inbox, Joined, Message, Progress, Rewind, Source, Target
from changes.repairs import Repair
from changes.schema import Name

_LONGEST_UNFLUSHED_SECONDS = 1
_MOST_PATIENCE, _LULL_SECONDS = 3, 0.25
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2
_RETRIES_WHEN_ONCE = 5
_ROUNDS_WHEN_ONCE = 3

log = logging.getLogger(__name__)

Watcher = Callable[[Commit, Catalog], None]
"""Told of each commit that has become durable."""


class Pipeline:
    def __init__(
        self,
        source: Source,
        target: Target,
        stopping: threading.Event,
        watcher: Watcher,
        inbox: Inbox | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        self._monitor = monitor or Monitor()
        self._source_error: Unavailable | None = None
        self._source, self._target, self._inbox = source, target, inbox
        self._stopping, self._watcher = stopping, watcher
        self._failures = self._highest_version = 0
        self._catalog = Catalog()
        self._committed: tuple[Commit, Catalog] | None = None

    def run_forever(self) -> None:
        self._run_with_retries(None)

    def run_once(self) -> dict[Name, str]:
        """Returns the tables that are not up to date, with the reasons."""
        for _ in range(_ROUNDS_WHEN_ONCE):
            self._run_with_retries(_RETRIES_WHEN_ONCE)
            if self._stopping.is_set() or not self._target.wanted_copies():
                break
        catalog = self._committed[1] if self._committed else Catalog()
        return (
            {
                t.name: "its copy is not complete"
                for t in catalog.followed.values()
                if t.state is State.COPYING
            }
            | {name: wait.reason for name, wait in catalog.waiting.items()}
            | self._target.wanted_copies()
        )

    def _run_with_retries(self, most_retries: int | None) -> None:
        while not self._stopping.is_set():
            try:
                self._run()
                return
            except Unavailable as error:
                self._failures += 1
                self._monitor.failed(error, "source" if error is self._source_error else "target")
                if most_retries is not None and self._failures > most_retries:
                    raise
                if self._failures < 4 or self._failures % 30 == 0:
                    log.warning("retrying: %s", error)
                self._stopping.wait(min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(self._failures, 9)))

    def _run(self) -> None:
        self._monitor.opening()
        progress = self._target.recover()
        self._monitor.opened(progress)
        self._catalog = progress.catalog if progress else Catalog()
        self._committed = (progress.commit, progress.catalog) if progress else None
        self._report()
        relay = Relay(self._source.read(progress), self._monitor.read)
        try:
            self._drain(relay)
        finally:
            relay.close(patient=not self._stopping.is_set())

    def _drain(self, relay: Relay) -> None:
        flushed_at = oldest = heard_at = time.monotonic()
        unflushed, patience = False, 0.0
        while not (self._stopping.is_set() or relay.ended):
            self._monitor.stir()
            due = flushed_at + self._target.flush_interval
            if unflushed:
                due = max(due, min(oldest + patience, heard_at + _LULL_SECONDS))
            try:
                message = relay.take(
                    min(0.25, max(0, due - time.monotonic())) if unflushed else 0.25
                )
            except Unavailable as error:
                self._source_error = error
                self._flush()  # What the source gave before it failed is good.
                raise
            if message:
                self._apply(message)
                heard_at = time.monotonic()
            if isinstance(message, Commit):
                # A flush has a cost for each table, and what is stale can wait a little longer.
                patience = min(_MOST_PATIENCE, self._monitor.age_of(message) / 2)
                if not unflushed:
                    unflushed, oldest = True, heard_at
            # While more keeps coming, fewer and larger commits are quicker.
            overdue = unflushed and time.monotonic() > oldest + _LONGEST_UNFLUSHED_SECONDS
            if time.monotonic() >= due and (overdue or not message):
                self._flush()
                if unflushed:
                    flushed_at, unflushed = time.monotonic(), False
        self._flush()

    def _apply(self, message: Message) -> None:
        if isinstance(message, Commit) and self._monitor.role is Role.CAPTURE:
            message = replace(message, sent=time.time())
        self._target.apply(message)
        self._monitor.applied(message)
        match message:
            case Catalog():
                self._catalog = message
            case Joined():
                self._catalog = message.catalog
            case Commit():
                self._committed = message, self._catalog
            case Rewind() if self._committed:
                self._catalog = self._committed[1]

    def _flush(self) -> None:
        self._target.flush()
        self._report()

    def _report(self) -> None:
        if self._committed:
            commit, catalog = self._committed
            if commit.version > self._highest_version:
                self._failures, self._highest_version = 0, commit.version
            self._source.acknowledge(commit)
            self._monitor.durable(commit, catalog, self._target.wanted_copies())
            self._watcher(commit, catalog)
            if self._inbox:
                self._pass_on(*self._inbox.open_requests(Progress(commit, catalog)))
        self._pass_on(self._target.wanted_copies(), [])

    def _pass_on(self, copies: dict[Name, str], repairs: list[Repair]) -> None:
        for name, reason in copies.items():
            self._source.request_copy(name, reason)
        for repair in repairs:
            self._source.request_repair(repair)
