"""What `resync` and `verify --repair` ask of the store's one writer, in a table that it polls."""

import secrets
import time

import pyarrow as pa

from changes.messages import Progress
from changes.repairs import Repair, count_answered
from changes.schema import Name
from storage import sql
from storage.engine import Engine, rows
from storage.site import Site

REQUESTS = "requests"
_POLL_SECONDS = 1


def ask_copy(site: Site, stored: str, reason: str) -> str:
    return _insert(site, secrets.token_hex(8), stored, reason, b"")


def ask_repair(site: Site, repair: Repair) -> str:
    return _insert(site, repair.token, repair.stored, "", repair.packed_keys)


def select_open(site: Site, columns: str) -> str:
    return f"SELECT {columns} FROM {site.book(REQUESTS)} FINAL WHERE NOT answered"


class Requests:
    """The writer's side: an `Inbox`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._copies: dict[str, tuple[str, str]] = {}
        self._repairs: dict[str, Repair] = {}
        self._polled_at: float | None = None

    def open_requests(self, progress: Progress) -> tuple[dict[Name, str], list[Repair]]:
        if self._polled_at is None or time.monotonic() > self._polled_at + _POLL_SECONDS:
            self._poll()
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
            if keys:
                self._repairs[token] = Repair(token, stored, keys)
            else:
                self._copies[token] = stored, reason

    def _answer(self, tokens: set[str]) -> None:
        if tokens:
            table, given = self._engine.site.book(REQUESTS), pa.table({"token": list(tokens)})
            statement = f"INSERT INTO {table} (token, answered) SELECT token, 1"
            self._engine.write(table, f"{statement} FROM {self._engine.given}", given)
        for token in tokens:
            self._copies.pop(token, None)
            self._repairs.pop(token, None)


def _insert(site: Site, token: str, stored: str, reason: str, keys: bytes) -> str:
    texts = ", ".join(map(sql.text, (token, stored, reason)))
    return (
        f"INSERT INTO {site.book(REQUESTS)} SETTINGS async_insert = 0"
        f" VALUES ({texts}, {sql.hex_bytes(keys)}, 0)"
    )
