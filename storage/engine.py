"""What storage needs of ClickHouse, wherever that runs."""

import re
from collections.abc import Iterator
from typing import Any, Protocol

import pyarrow as pa

from changes.errors import Unavailable

OWN_QUERIES = "binhouse"
"""The `log_comment` of the applier's queries, by which it tells them from those of readers."""

SETTINGS = {
    "log_comment": OWN_QUERIES,
    # An insert must be on disk when it returns, and a block equal to an earlier one is still new.
    "async_insert": 0,
    "deduplicate_insert": "disable",
    "insert_deduplicate": 0,
    "insert_null_as_default": 0,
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


class Rejected(Exception):
    """The engine will not take this statement, and trying it again will not help."""


class Engine(Protocol):
    """Any thread may use it. Failures are `Unavailable` or `Rejected`."""

    given: str
    """What a statement calls the Arrow table that is passed with it."""

    def run(self, sql: str, given: pa.Table | None = None) -> None: ...

    def select(self, sql: str, given: pa.Table | None = None) -> pa.Table: ...

    def user_query(self, sql: str, output_format: str) -> Iterator[bytes]:
        """A reader's statement, in a session of its own and with the engine's own defaults."""

    def close(self) -> None: ...


def rows(engine: Engine, sql: str) -> list[tuple[Any, ...]]:
    """Strings come as bytes."""
    return list(zip(*(column.to_pylist() for column in engine.select(sql).columns), strict=True))


def failure(message: str) -> Unavailable | Rejected:
    code = re.search(r"Code: (\d+)", message)
    summary = re.sub(r"Code: \d+\. (DB::\w+: )?|^Streaming query failed: ", "", message).strip()
    if code and int(code[1]) in _PASSING:
        return Unavailable(f"ClickHouse cannot go on just now: {summary[:500]}")
    return Rejected(summary)
