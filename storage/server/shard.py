"""A shard's replicas. A single server is one shard with one replica.

ClickHouse replicates each table by itself and in no fixed order. Left alone, a replica could get
a commit before its rows, or drop a slot before it has the folded part. So a write returns only
once every replica that is in step has it. These must be a majority, and their names are on a
roster, which is written to a quorum before any write leaves a replica out. Views read the roster
with sequential consistency, so on a replica that was left out they fail: either it has the
newest roster, which lacks its name, or ClickHouse sees that it does not.
"""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Collection

import pyarrow as pa

from changes.errors import Unavailable
from storage import books, sql
from storage.engine import Rejected
from storage.server.node import OUT_OF_MEMORY, Busy, Node
from storage.server.survey import WRITER
from storage.site import Site

BEHIND = "binhouse: this replica is behind, ask another"

_ROSTER = "roster"
_REPLICA_SECONDS = 30
_BUSY_SECONDS = 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2
_FRUGAL = {"max_threads": 1, "max_insert_threads": 1, "max_block_size": 1024} | {
    "min_insert_block_size_bytes": 8 << 20
}

log = logging.getLogger(__name__)


class Shard:
    def __init__(self, name: str, size: int, replicas: dict[Node, str]) -> None:
        """`replicas` are those of its `size` that answer, with their names."""
        self.name, self.size, self._names = name, size, replicas
        self.nodes = list(replicas)
        """Those that are in step. Statements go to the first."""
        self._quorum = size // 2 + 1

    @property
    def is_complete(self) -> bool:
        return len(self.nodes) == self.size

    def keep_those_that(self, succeed: Callable[[Node], object]) -> None:
        reason = "the others do not answer"
        for node in list(self.nodes):
            try:
                succeed(node)
            except Unavailable as error:
                if self.size == 1:
                    raise
                self.nodes.remove(node)
                reason = str(error)
        if len(self.nodes) < self._quorum:
            raise Unavailable(
                f"The shard {self.name} has {len(self.nodes)} of its {self.size} replicas, and"
                f" needs {self._quorum}: {reason}"
            )

    def bring_in_step(self, site: Site) -> None:
        tables: dict[Node, frozenset[tuple[str, str]]] = {}
        self.keep_those_that(lambda node: tables.update({node: replicated_tables(node, site)}))
        [(usual, _)] = Counter(tables.values()).most_common(1)

        def catch_up(node: Node) -> None:
            if tables[node] != usual:
                raise Unavailable(f"{node.host} does not have the same tables as the others.")
            _await_replication(node, [table for table, _ in usual])

        if self.size > 1:
            self.keep_those_that(catch_up)
        names = [self._names[node] for node in self.nodes]
        roster = site.book(_ROSTER)
        listed = ", ".join(map(sql.text, names))
        statement = f"INSERT INTO {roster} SELECT max(number) + 1, [{listed}] FROM {roster}"
        self.write(roster, statement, None, insert_quorum_parallel=0)
        if not self.is_complete:
            log.warning("the shard %s goes on with only %s", self.name, ", ".join(names))

    def select(self, statement: str, given: pa.Table | None) -> pa.Table:
        return _patiently(lambda **frugal: self.nodes[0].ask(statement, given, **frugal))

    def write(self, table: str, statement: str, given: pa.Table | None, **settings: object) -> None:
        if self.size > 1:
            settings |= {
                "insert_quorum": self._quorum,
                "insert_quorum_timeout": 1000 * _REPLICA_SECONDS,
            }
        self._send(statement, given, settings)
        if self.name:
            for node in self.nodes[1:] if statement.startswith("INSERT") else self.nodes:
                _await_replication(node, [table], statement)

    def _send(self, statement: str, given: pa.Table | None, settings: dict[str, object]) -> None:
        def attempt(**frugal: object) -> pa.Table:
            try:
                return self.nodes[0].ask(statement, given, **settings, **frugal)
            except Busy as error:
                if error.code != OUT_OF_MEMORY or given is None or len(given) < 2:
                    raise
            half = len(given) // 2
            for piece in given.slice(0, half), given.slice(half):
                self._send(statement, piece, settings)
            return pa.table({})

        _patiently(attempt)


def create_roster(node: Node, site: Site) -> None:
    roster, columns = site.book(_ROSTER), "number UInt64, in_step Array(String)"
    node.ask(site.create_table(roster, columns, "ORDER BY tuple()", "number", may_exist=True))
    setting = "select_sequential_consistency"
    view = (
        f"AS SELECT throwIf(NOT has(argMax(in_step, number), getMacro('replica')), '{BEHIND}')"
        f" + throwIf(getSetting('{setting}') != 1, 'binhouse: this view needs {setting} = 1')"
        f" AS behind FROM {roster} SETTINGS {setting} = 1"
    )
    node.ask(site.create_view(site.book(books.IN_STEP), view))


def replicated_tables(node: Node, site: Site) -> frozenset[tuple[str, str]]:
    """Each with its UUID, which only true replicas of a table share."""
    found = node.rows(
        "SELECT database, name, toString(uuid) FROM system.tables"
        f" WHERE database IN ({sql.text(site.books)}, {sql.text(site.data)})"
        f" AND endsWith(engine, 'MergeTree') AND name != '{WRITER}'"
    )
    return frozenset(
        (sql.name(d.decode(), name.decode()), uuid.decode()) for d, name, uuid in found
    )


def _await_replication(node: Node, tables: Collection[str], statement: str = "") -> None:
    """Of `statement`, or of all so far. Merges may take hours, so few DELETEs wait for them."""
    mode = (
        "" if re.match(r"ALTER TABLE \S+ DELETE .* mutations_sync", statement) else " LIGHTWEIGHT"
    )
    altering = (
        "SELECT count() FROM system.replication_queue WHERE type = 'ALTER_METADATA'"
        f" AND concat('`', database, '`.`', table, '`') IN ({', '.join(map(sql.text, tables))})"
    )
    try:
        for table in tables:
            node.ask(f"SYSTEM SYNC REPLICA {table}{mode}", receive_timeout=_REPLICA_SECONDS)
        deadline = time.monotonic() + _REPLICA_SECONDS
        while not statement.startswith("INSERT") and node.rows(altering)[0][0]:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The replica at {node.host} has yet to change a table's columns."
                )
            time.sleep(_FIRST_PAUSE)
    except Rejected as error:  # The fault is that replica's, and not the table's.
        raise Unavailable(f"The replica at {node.host} cannot follow: {error}") from None


def _patiently(attempt: Callable[..., pa.Table]) -> pa.Table:
    """Waiting here is much cheaper than starting again from the last commit."""
    deadline, pause = time.monotonic() + _BUSY_SECONDS, _FIRST_PAUSE
    frugal: dict[str, int] = {}
    while True:
        try:
            return attempt(**frugal)
        except Busy as error:
            if time.monotonic() > deadline:
                raise Unavailable(str(error)) from None
            if pause == _FIRST_PAUSE:
                log.warning("slowing down: %s", error)
            if error.code == OUT_OF_MEMORY:
                frugal = _FRUGAL
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
