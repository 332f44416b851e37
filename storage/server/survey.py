"""Finds out what the servers can do, and makes sure that the store is binhouse's and fits them."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from changes.errors import Fatal
from storage import books, sql
from storage.engine import SETTINGS, Rejected
from storage.server.node import Node
from storage.site import DEDUPLICATION, DURABLE, PRUNING, READER_SETTINGS, Site

OLDEST_VERSION = (25, 8)
"""The order in which a query reads a view is no documented thing. It was tested back to here."""
WRITER = "writer"
"""Each server's own table of the writer's heartbeats. Its comment says how the store was made."""

# A user's profile must not cut an answer short, take it from a cache, or change what it means.
_NEUTRAL: dict[str, object] = {
    "final": 0,
    "limit": 0,
    "offset": 0,
    "use_query_cache": 0,
    "enable_analyzer": 1,
    "transform_null_in": 0,
    "data_type_default_nullable": 0,
    "empty_result_for_aggregation_by_empty_set": 0,
    "allow_experimental_parallel_reading_from_replicas": 0,
    "database_atomic_wait_for_drop_and_detach_synchronously": 0,
    "distributed_ddl_output_mode": "none_only_active",
    "distributed_ddl_task_timeout": 45,
} | {
    f"{limit}_overflow_mode": "throw"
    for limit in ("read", "result", "timeout", "set", "sort", "distinct", "group_by")
}
_ONLY_LIMITS = re.compile(r"(max|min)_.*")

_TIME_PROBE = (
    "toString(CAST(toDecimal128(-3020398999999, 6) / 1000000 AS Time64(6))) = '-838:59:58.999999'"
)
_DATES_PROBE = (
    "toInt32(toDate32('0001-01-01')) = -719162"
    " AND toInt32(toDate32('9999-12-31')) = 2932896"
    " AND toString(toDateTime64('0001-01-01 00:00:00', 0, 'UTC')) = '0001-01-01 00:00:00'"
    " AND toString(toDateTime64('9999-12-31 23:59:59', 0, 'UTC')) = '9999-12-31 23:59:59'"
)


def prepare(node: Node) -> None:
    """Give it the writer's settings, as far as it has them and they differ from the user's."""
    if tuple(map(int, re.findall(r"\d+", node.version)[:2])) < OLDEST_VERSION:
        raise Fatal(
            f"ClickHouse at {node.host} is version {node.version}, whose views may show part of a"
            f" transaction. Upgrade it to {'.'.join(map(str, OLDEST_VERSION))} or later."
        )
    wanted = SETTINGS | _NEUTRAL
    if _is_cloud(node):  # Each request may reach another replica.
        wanted["select_sequential_consistency"] = 1
    for name, value in wanted.items():
        own = node.own_settings.get(name)
        if own is None or own.value == str(value):
            continue
        if not own.readonly:
            node.settings[name] = value
        elif not _ONLY_LIMITS.fullmatch(name):
            raise Fatal(
                f"ClickHouse at {node.host} does not let this user set {name} = {value!r}."
                " sync needs a user with readonly = 0 and no constraint on that setting."
            )


def survey(nodes: Sequence[Node], site: Site, shards: list[str]) -> Site:
    """`site` with what all of the servers can do. `shards` names a cluster's, in order."""
    unknown: set[str] = set()
    for node in nodes:
        known = node.rows("SELECT name FROM system.merge_tree_settings")
        unknown |= DURABLE.keys() - {name.decode() for (name,) in known}
        unknown |= {*READER_SETTINGS, *PRUNING, *DEDUPLICATION} - node.own_settings.keys()
    has_all_dates = all(_holds(node, _DATES_PROBE) for node in nodes)
    site = replace(
        site,
        embedded=False,
        cloud=any(map(_is_cloud, nodes)),
        unknown_settings=frozenset(unknown),
        has_time=all(_holds(node, _TIME_PROBE) for node in nodes),
        has_all_dates=has_all_dates,
        dates_as_numbers=not has_all_dates,
    )
    for node in nodes:
        site = _as_made(node, site, shards)
    return site


def found(node: Node, site: Site, shards: list[str]) -> None:
    """Make the store's first table, unless it is there."""
    made = json.dumps({"shards": shards, "dates_as_numbers": site.dates_as_numbers})
    node.ask(site.create_database(site.books))
    node.ask(
        f"CREATE TABLE IF NOT EXISTS {site.book(WRITER)}{site.on_cluster}"
        " (writer String, at DateTime64(3, 'UTC')) ENGINE = ReplacingMergeTree(at)"
        f" ORDER BY tuple() COMMENT {sql.text(made)}"
    )


def _as_made(node: Node, site: Site, shards: list[str]) -> Site:
    databases = ", ".join(map(sql.text, sorted(site.own_databases)))
    tables = {
        (database.decode(), name.decode()): comment
        for database, name, comment in node.rows(
            f"SELECT database, name, comment FROM system.tables WHERE database IN ({databases})"
        )
    }
    if not tables:
        return site
    comment = tables.get((site.books, WRITER), b"")
    if comment.startswith(b'{"shards": '):
        made = json.loads(comment)
    elif {(site.books, books.COMMITS), (site.books, books.CATALOGS)} <= tables.keys():
        made = {"shards": [], "dates_as_numbers": False}  # A folder, which a server now serves.
    else:
        raise Fatal(
            f"ClickHouse at {node.host} has a table {sql.name(*min(tables))} that binhouse did not"
            f" make, in a database that the store {site.books} needs for itself. The name after"
            " the port is that of binhouse's own databases: leave it out, or choose an unused one."
        )
    if made["shards"] != shards:
        raise Fatal(
            f"The store {site.books} was made for {_layout(made['shards'])}, and the address names"
            f" {_layout(shards)}. Rows cannot move: use the former address, or a new store."
        )
    if not made["dates_as_numbers"] and not site.has_all_dates:
        raise Fatal(
            f"The store {site.books} was made by a ClickHouse that holds dates of all years, and"
            " this one does not. Upgrade it, or sync into a new store."
        )
    return replace(site, dates_as_numbers=made["dates_as_numbers"])


def _layout(shards: list[str]) -> str:
    return f"a cluster with the shards {', '.join(shards)}" if shards else "a single server"


def _is_cloud(node: Node) -> bool:
    return "cloud_mode" in node.own_settings and node.own_settings["cloud_mode"].value == "1"


def _holds(node: Node, condition: str) -> bool:
    try:
        return bool(node.rows(f"SELECT {condition}")[0][0])
    except Rejected:
        return False
