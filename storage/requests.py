"""What commands ask of the store's one writer, in a table that it polls."""

import json
import secrets
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass

import pyarrow as pa

from changes.errors import Fatal, Unavailable
from changes.messages import Progress
from changes.repairs import Repair, count_answered
from changes.schema import Name
from storage import sql
from storage.engine import Engine, rows
from storage.site import Site

REQUESTS = "requests"
_POLL_SECONDS = 1
_PURGE = "*"
"""In place of a stored table. The reason is then a list of names, and at last the outcome."""
_PURGE_TRIES = 3

Purger = Callable[[Collection[Name]], Future[dict[str, str]]]


@dataclass
class _Purge:
    names: list[Name]
    running: Future[dict[str, str]] | None = None
    tries: int = 0


def ask_copy(site: Site, stored: str, reason: str) -> str:
    return _insert(site, secrets.token_hex(8), stored, reason, b"")


def ask_repair(site: Site, repair: Repair) -> str:
    return _insert(site, repair.token, repair.stored, "", repair.packed_keys)


def ask_purge(site: Site, names: Collection[Name]) -> tuple[str, str]:
    """Returns a token and the statement."""
    token = secrets.token_hex(8)
    return token, _insert(site, token, _PURGE, json.dumps(list(names)), b"")


def select_outcome(site: Site, token: str) -> str:
    answered = f"answered AND token = {sql.text(token)}"
    return f"SELECT reason FROM {site.book(REQUESTS)} WHERE {answered} LIMIT 1"


def outcome(answer: bytes) -> dict[str, str]:
    """What is not wholly purged, with the reasons."""
    return dict(json.loads(answer))


def select_open(site: Site, columns: str) -> str:
    return f"SELECT {columns} FROM {site.book(REQUESTS)} FINAL WHERE NOT answered"


class Requests:
    """The writer's side: an `Inbox`."""

    def __init__(self, engine: Engine, purger: Purger | None = None) -> None:
        self._engine, self._purger = engine, purger
        self._purges: dict[str, _Purge] = {}
        self._copies: dict[str, tuple[str, str]] = {}
        self._repairs: dict[str, Repair] = {}
        self._polled_at: float | None = None
        self._may_have_news = True

    @property
    def is_purging(self) -> bool:
        return bool(self._purges)

    def open_requests(self, progress: Progress) -> tuple[dict[Name, str], list[Repair]]:
        if self._polled_at is None or time.monotonic() > self._polled_at + _POLL_SECONDS:
            self._may_have_news |= self._engine.others_may_have_written()
            if self._may_have_news:
                self._poll()
                self._may_have_news = False
        if self._purger:
            for token, purge in list(self._purges.items()):
                self._tend(token, purge, self._purger)
        if not (self._copies or self._repairs):
            return {}, []
        names = {table.stored: name for name, table in progress.catalog.followed.items()}
        repairs = list(self._repairs)
        self._answer(
            {*repairs[: count_answered(repairs, progress.commit.repaired)]}
            | {token for token in repairs if self._repairs[token].stored not in names}
            | {token for token, (stored, _) in self._copies.items() if stored not in names}
        )
        copies = {names[stored]: reason for stored, reason in self._copies.values()}
        return copies, list(self._repairs.values())

    def _tend(self, token: str, purge: _Purge, purger: Purger) -> None:
        if purge.running is None:
            purge.running, purge.tries = purger(purge.names), purge.tries + 1
        elif purge.running.done():
            try:
                left = purge.running.result()
            except (Fatal, Unavailable) as error:
                if isinstance(error, Unavailable) and purge.tries < _PURGE_TRIES:
                    purge.running = None
                    return
                left = {"the store": str(error)}
            self._answer({token}, json.dumps(left))

    def _poll(self) -> None:
        site = self._engine.site
        if self._polled_at is None:
            columns = "token String, stored String, reason String, keys String, answered UInt8"
            self._engine.run(
                site.create_table(
                    site.book(REQUESTS), columns, "ORDER BY token", "answered", may_exist=True
                )
            )
        self._polled_at = time.monotonic()
        for *texts, keys in rows(self._engine, select_open(site, "token, stored, reason, keys")):
            token, stored, reason = (text.decode() for text in texts)
            if stored == _PURGE:
                self._purges.setdefault(token, _Purge([Name(*n) for n in json.loads(reason)]))
            elif keys:
                self._repairs[token] = Repair(token, stored, keys)
            else:
                self._copies[token] = stored, reason

    def _answer(self, tokens: set[str], outcome: str = "") -> None:
        if tokens:
            table, given = self._engine.site.book(REQUESTS), pa.table({"token": list(tokens)})
            values = f"token, {sql.text(outcome)}, 1"
            statement = f"INSERT INTO {table} (token, reason, answered) SELECT {values}"
            self._engine.write(table, f"{statement} FROM {self._engine.given}", given)
        for token in tokens:
            self._purges.pop(token, None)
            self._copies.pop(token, None)
            self._repairs.pop(token, None)


def _insert(site: Site, token: str, stored: str, reason: str, keys: bytes) -> str:
    texts = ", ".join(map(sql.text, (token, stored, reason)))
    return (
        f"INSERT INTO {site.book(REQUESTS)} SETTINGS async_insert = 0"
        f" VALUES ({texts}, {sql.hex_bytes(keys)}, 0)"
    )
