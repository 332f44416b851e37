"""A server or a cluster as an `Engine`, and as what a reader asks."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

import pyarrow as pa

from changes.errors import Fatal, Unavailable
from storage.engine import Rejected, reads_only
from storage.server import routing, survey
from storage.server.address import Address, Host
from storage.server.lease import Lease
from storage.server.node import Node
from storage.server.shard import BEHIND, Shard, create_roster, replicated_tables
from storage.server.topology import Topology
from storage.site import Site

_FIRST_LOOK_SECONDS, _RAREST_LOOK_SECONDS = 2, 600
_MOST_DELAY_SECONDS = 5
"""A replica that was left out is taken back once it is no further behind than this."""

T = TypeVar("T")


class Reader:
    """Asks the first of the address's hosts that answers and is in step."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._readers: dict[Host, Node] = {}

    def user_query(self, sql: str, output_format: str) -> Iterator[bytes]:
        for host in self._address.hosts:
            sent = begun = False
            try:
                if host not in self._readers:
                    self._readers[host] = Node(self._address, host)
                sent = True
                for data in self._readers[host].user_query(sql, output_format):
                    begun = True
                    yield data
                return
            except (Unavailable, Rejected) as error:
                elsewhere = isinstance(error, Unavailable) or BEHIND in str(error)
                repeatable = not sent or (not begun and reads_only(sql))
                if not (elsewhere and repeatable) or host == self._address.hosts[-1]:
                    raise

    def close(self) -> None:
        for node in self._readers.values():
            node.close()


class Server(Reader):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.site = Site(address.name, address.cluster)
        self.given = self.in_this_run = ""
        self._topology, self._lease = Topology(address), Lease(address.name)
        self._shards: list[Shard] = []
        self._connections = ExitStack()
        self._pool = ThreadPoolExecutor(32, "shard")
        self._run_over, self._replica_is_back = threading.Event(), threading.Event()
        self._look_seconds = _FIRST_LOOK_SECONDS
        """Grows, so that a replica that seems fit but cannot join does not end run after run."""

    def begin(self) -> None:
        self._run_over.set()
        self._run_over, self._replica_is_back = threading.Event(), threading.Event()
        self._connections.close()
        self._shards = shards = self._topology.connect(self._connections)
        names = [shard.name for shard in shards if shard.name]
        replicated = any(shard.size > 1 for shard in shards)
        site = Site(self._address.name, self._address.cluster, len(shards), replicated)
        self.site = site = survey.survey(self._nodes, site, names)
        survey.found(self._nodes[0], site, names)
        self._lease.take(self._nodes, site)
        self.given, self.in_this_run = self._lease.given, self._lease.in_this_run
        for shard in shards:
            shard.keep_those_that(self._lease.end_earlier_queries)
        if replicated:
            create_roster(self._nodes[0], site)
            self._all([partial(shard.bring_in_step, site) for shard in shards])
        self._lease.keep(self._nodes)
        if all(shard.is_complete for shard in shards):
            self._look_seconds = _FIRST_LOOK_SECONDS
        else:
            events = self._run_over, self._replica_is_back
            threading.Thread(target=self._await_absent, args=events, daemon=True).start()

    def others_may_have_written(self) -> bool:
        return True

    def check(self) -> None:
        if self._lease.in_doubt:
            raise Unavailable("ClickHouse did not take this writer's heartbeat.")
        if self._replica_is_back.is_set():
            raise Unavailable("A replica is back, and joins as the next run begins.")

    def close(self) -> None:
        self._run_over.set()
        self._lease.close()
        self._pool.shutdown()
        self._connections.close()
        super().close()

    def run(self, sql: str) -> None:
        with self._lease.sending(sql):
            self._nodes[0].ask(sql)

    def write(
        self, table: str, sql: str, given: pa.Table | None = None, key: Sequence[str] = ()
    ) -> None:
        count = len(self._shards)
        routed = given is not None and key and count > 1
        pieces = routing.split(given, key, count) if routed else [given] * count
        with self._lease.sending(sql):
            self._all(
                [
                    partial(shard.write, table, sql, piece)
                    for shard, piece in zip(self._shards, pieces, strict=True)
                    if piece is None or len(piece)
                ]
            )

    def select(self, sql: str, given: pa.Table | None = None) -> pa.Table:
        answers = self._all([partial(shard.select, sql, given) for shard in self._shards])
        filled = [answer for answer in answers if len(answer)]
        return pa.concat_tables(filled) if filled else answers[0]

    def everywhere(self, sql: str) -> list[pa.Table]:
        return self._all([partial(node.ask, sql) for node in self._nodes])

    @property
    def _nodes(self) -> list[Node]:
        return [node for shard in self._shards for node in shard.nodes]

    def _all(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Waits for each, even if one fails."""
        if len(calls) == 1:
            return [calls[0]()]
        futures = [self._pool.submit(call) for call in calls]
        for error in [future.exception() for future in futures]:
            if error and not isinstance(error, Rejected):
                raise error
        return [future.result() for future in futures]

    def _await_absent(self, run_over: threading.Event, is_back: threading.Event) -> None:
        present, site = self._nodes, self.site
        absent = set(self._topology.hosts) - {node.host for node in present}
        while not (is_back.is_set() or run_over.wait(self._look_seconds)):
            for host in absent:
                with suppress(Unavailable, Fatal), ExitStack() as stack:
                    node = self._topology.open(host, stack)
                    node.fence = present[0].fence  # With that, it has all earlier definitions.
                    [(delay,)] = node.rows(
                        "SELECT max(absolute_delay) FROM system.replicas"
                        f" WHERE database IN ('{site.books}', '{site.data}')"
                    )
                    same = replicated_tables(node, site) == replicated_tables(present[0], site)
                    if same and delay <= _MOST_DELAY_SECONDS:
                        self._look_seconds = min(2 * self._look_seconds, _RAREST_LOOK_SECONDS)
                        is_back.set()
