"""One writer at a time, enforced by the server.

Each run makes an empty database, its fence, and sends it as the current database of every request.
ClickHouse refuses a request whose current database is gone, whatever the statement. So a run
begins by dropping every other fence and ending the queries that began inside one.

That leaves a request that was let through and is not yet listed as a query. So the statements of
commits and folds check the fence again as they run, and their safety needs no clock. Others, such
as DROP TABLE, have no place for that check. If the answer to one is lost, the next run waits for as
long as it would for a silent writer, which gives the statement time to be listed.

Heartbeats keep a newcomer from taking over from a writer that lives.
"""

import math
import re
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from changes.errors import Fatal, InUse, Unavailable
from storage import sql
from storage.engine import Rejected
from storage.server.node import GIVEN, Busy, Node
from storage.server.survey import WRITER
from storage.site import Site

_FENCE = re.compile(rb"_writer_[0-9a-f]{12}_\d{9}$")
_BEAT_SECONDS = 0.7
_SILENCE_SECONDS = 3.5
_BEATS_OF_THE_LIVING = 3
"""The one that is found at first, one that a dying writer had already sent, and one more."""
_MOST_MISSED_BEATS = 2
_ENDING_SECONDS = 20


class Lease:
    def __init__(self, store: str) -> None:
        self._prefix = f"{store}_writer_"
        self._writer = self._prefix + secrets.token_hex(6)
        self._runs = 0
        self._fence = ""
        self._nodes: Sequence[Node] = ()
        self._site = Site(store)
        self._closed = threading.Event()
        self._beating = threading.Thread(target=self._keep_beating, name="lease", daemon=True)
        self._strays_until = -math.inf
        self.in_doubt = False
        """Several heartbeats in a row were refused or lost."""

    @property
    def in_this_run(self) -> str:
        fence = sql.text(self._fence)
        return f"(SELECT throwIf(count() = 0, {fence}) FROM system.databases WHERE name = {fence})"

    @property
    def given(self) -> str:
        return f"(SELECT * FROM {GIVEN} WHERE {self.in_this_run} = 0)"

    @contextmanager
    def sending(self, statement: str) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            if self.in_this_run not in statement:
                self._strays_until = time.monotonic() + _SILENCE_SECONDS
            raise

    def take(self, nodes: Sequence[Node], site: Site) -> None:
        """Raises `InUse` if another writer lives, and `Fatal` if one has replaced this one."""
        self._site = site
        time.sleep(max(0, self._strays_until - time.monotonic()))
        fences = {node: self._fences(node) for node in nodes}
        for node, names in fences.items():
            node.fence = max((name for name in names if name.startswith(self._writer)), default="")
        # A replica that has just come back may not yet have heard of the last few runs.
        if self._fence and 2 * sum(bool(node.fence) for node in nodes) < len(nodes):
            raise Fatal(
                f"Another binhouse has taken over the store {site.books} while this one did not"
                " answer. Nothing that this one sent since then counts."
            )
        if any(not name.startswith(self._writer) for names in fences.values() for name in names):
            self._await_silence(nodes)
        self._runs += 1
        fence, node = f"{self._writer}_{self._runs:09}", max(nodes, key=lambda node: node.fence)
        self._hears(node)
        node.ask(site.create_database(fence))
        for each in nodes:
            each.fence = fence
        self._fence, self._nodes = fence, nodes
        if not self._beating.ident:
            self._beating.start()
        # Listed anew: of two that start at once, at least one then sees the other's.
        for other in self._fences(node) - {fence}:
            node.ask(site.drop_database(other))

    def end_earlier_queries(self, node: Node) -> None:
        earlier = (
            f"startsWith(current_database, {sql.text(self._prefix)})"
            f" AND current_database != {sql.text(self._fence)}"
            " AND query_kind != 'Optimize'"  # A merge may take hours, and changes no answer.
        )
        deadline = time.monotonic() + _ENDING_SECONDS
        while node.rows(f"SELECT count() FROM system.processes WHERE {earlier}")[0][0]:
            if time.monotonic() > deadline:
                raise Unavailable(f"ClickHouse at {node.host} has yet to end the last run's work.")
            with suppress(Rejected):  # They ended just now, and there is no query to kill.
                node.ask(f"KILL QUERY WHERE {earlier} ASYNC")
            time.sleep(0.05)

    def keep(self, nodes: Sequence[Node]) -> None:
        """Go on with these alone."""
        self._nodes, self.in_doubt = nodes, False

    def close(self) -> None:
        """Lets the next writer begin at once, unless a statement may still be on its way."""
        self._closed.set()
        if self._nodes and time.monotonic() > self._strays_until:
            with suppress(Unavailable, Fatal):
                self._nodes[0].ask(self._site.drop_database(self._fence))

    def _fences(self, node: Node) -> set[str]:
        named = f"startsWith(name, {sql.text(self._prefix)})"
        found = node.rows(f"SELECT name FROM system.databases WHERE {named}")
        return {name.decode() for (name,) in found if _FENCE.search(name)}

    def _await_silence(self, nodes: Sequence[Node]) -> None:
        last_beat = (
            "SELECT toUnixTimestamp64Milli(max(at)), toUnixTimestamp64Milli(now64(3))"
            f" FROM {self._site.book(WRITER)} WHERE writer != {sql.text(self._writer)}"
        )
        beats: dict[Node, set[int]] = defaultdict(set)
        # The deadline matters only if a server's clock has gone back.
        deadline = time.monotonic() + _BEATS_OF_THE_LIVING * _SILENCE_SECONDS
        while nodes and time.monotonic() < deadline:
            for node in list(nodes):
                [(at, now)] = node.rows(last_beat)
                beats[node].add(at)
                if len(beats[node]) >= _BEATS_OF_THE_LIVING:
                    raise InUse(
                        f"The store {self._site.books} is in use by another binhouse sync. Stop"
                        " that one first, or give this one a store of its own: host:port/name"
                    )
                if now - at > 1000 * _SILENCE_SECONDS:
                    nodes = [other for other in nodes if other is not node]
            time.sleep(0.1)

    def _beat(self, node: Node) -> None:
        node.ask(f"INSERT INTO {self._site.book(WRITER)} SELECT {sql.text(self._writer)}, now64(3)")

    def _keep_beating(self) -> None:
        missed: Counter[Node] = Counter()
        while not self._closed.wait(_BEAT_SECONDS):
            nodes = self._nodes
            missed = Counter({node: missed[node] + 1 for node in nodes if not self._hears(node)})
            if nodes is self._nodes and max(missed.values(), default=0) > _MOST_MISSED_BEATS:
                self.in_doubt = True

    def _hears(self, node: Node) -> bool:
        try:
            self._beat(node)
        except (Unavailable, Fatal) as error:
            return isinstance(error, Busy)
        return True
