"""What storage needs of ClickHouse, wherever that runs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import pyarrow as pa

from changes.errors import Fatal, Unavailable
from storage.site import Site

OWN_QUERIES = "binhouse"
"""The `log_comment` of the applier's queries, by which it tells them from those of readers."""

SETTINGS = {
    "log_comment": OWN_QUERIES,
    # An insert must be on disk when it returns, and a block equal to an earlier one is still new.
    "async_insert": 0,
    "deduplicate_insert": "disable",
    "insert_deduplicate": 0,
    "insert_null_as_default": 0,
    "optimize_on_insert": 1,
    "max_partitions_per_insert_block": 0,
    "min_insert_block_size_bytes": 128 << 20,
    # A table may have thousands of columns, and a default may be long.
    "max_query_size": 64 << 20,
    "max_ast_elements": 10_000_000,
    "max_expanded_ast_elements": 10_000_000,
    "max_table_size_to_drop": 0,
    "max_partition_size_to_drop": 0,
    "do_not_merge_across_partitions_select_final": 0,
    "output_format_arrow_string_as_string": 0,
    "output_format_arrow_compression_method": "none",
}

# Memory, disk, threads, too many parts or queries, time-outs: none is the fault of one table.
_PASSING = {74, 75, 76, 94, 159, 173, 202, 209, 210, 236, 241, 243, 252, 394, 425, 439, 473, 1001}
# Nor is a request that was cut off, a quota, or trouble with replicas, their quorum or Keeper.
_PASSING |= {3, 24, 32, 33, 201, 203, 225, 242, 244, 254, 279, 285, 286, 289, 319, 341, 517, 999}


class Rejected(Fatal):
    """The engine will not take this statement, and trying it again will not help."""


class Reading(Protocol):
    def user_query(self, sql: str, output_format: str) -> Iterator[bytes]:
        """A reader's statement, in a session of its own and with the engine's own defaults."""

    def close(self) -> None: ...


class Engine(Reading, Protocol):
    """Any thread may use it. Failures are `Unavailable` or `Rejected`, or else `Fatal`.

    It has one shard or several. After `Unavailable` a statement may have taken effect, on all of
    them or on some, or may still do so until `begin` returns.
    """

    site: Site
    given: str
    """What a statement calls the Arrow table that is passed with it."""
    in_this_run: str
    """A constant that is 0, and fails once a later run has begun. `given` includes it."""

    def begin(self) -> None:
        """Be the store's one writer. What was sent before, by anyone, does not land after this.

        `storage.server.lease` says where that rests on a wait.
        """

    def check(self) -> None:
        """Raise `Unavailable` if it is time to begin again."""

    def others_may_have_written(self) -> bool:
        """Since this was last asked."""

    def run(self, sql: str) -> None:
        """A CREATE or a DROP, as `site` writes them, or another statement for any one server."""

    def write(
        self, table: str, sql: str, given: pa.Table | None = None, key: Sequence[str] = ()
    ) -> None:
        """An INSERT, ALTER, OPTIMIZE or TRUNCATE of `table`, on each shard.

        A shard gets those given rows whose `key` columns belong to it, or all if there is no key.
        An insert may be done in pieces, and repeated.
        """

    def select(self, sql: str, given: pa.Table | None = None) -> pa.Table:
        """The answers of all shards, end to end: an aggregate gives a row for each."""

    def everywhere(self, sql: str) -> list[pa.Table]:
        """The answer of each replica of each shard, for what is a server's own."""


def rows(engine: Engine, sql: str) -> list[tuple[Any, ...]]:
    return tuples(engine.select(sql))


def tuples(answer: pa.Table) -> list[tuple[Any, ...]]:
    """Strings come as bytes."""
    return list(zip(*(column.to_pylist() for column in answer.columns), strict=True))


def reads_only(sql: str) -> bool:
    """Whether a reader's statement can certainly be run again."""
    words = sql.strip(" \t\r\n;").upper()
    return words.startswith(("SELECT", "WITH")) and ";" not in words and "INSERT " not in words


def failure(message: str) -> Unavailable | Rejected:
    code = re.search(r"Code: (\d+)", message)
    summary = re.sub(r"Code: \d+\. (DB::\w+: )?|^Streaming query failed: ", "", message).strip()
    if code and int(code[1]) in _PASSING:
        return Unavailable(f"ClickHouse cannot go on just now: {summary[:500]}")
    return Rejected(summary)
