"""Has the target's one writer read rows or whole tables again, and waits until it has."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from binhouse import query_socket
from binhouse.query import open_reader, site_of
from binhouse.standing import Standing, read_standing
from changes.catalog import State, Table
from changes.errors import Fatal, InUse
from changes.repairs import repairs_of
from changes.schema import Name
from changes.spelling import suggestion
from storage import requests

Keys = Sequence[tuple[Any, ...]]
"""Values of a table's key columns, in the key's order, as PyMySQL gives them in UTC.

Text may be str or UTF-8 bytes, and numbers, dates and times may be given as MySQL prints them.
"""

log = logging.getLogger(__name__)


def read_again(
    target: str,
    wanted: Mapping[Name, Keys | None],
    reason: str,
    sync_once: Callable[[], object] | None = None,
) -> dict[Name, str]:
    """None, or keys that cannot be asked for, means the whole table. Names are MySQL's.

    If no sync is running, this calls `sync_once`, so the caller must not have the target open.
    Returns the tables for which it is not done, with the reasons; their requests stay open.
    """
    site = site_of(target)
    with open_reader(target) as read:
        standing = read_standing(read, site)
        for name, keys in wanted.items():
            table = standing.holdings.catalog.followed.get(name)
            if table is None or table.state is not State.LIVE:
                continue  # A new copy is on its way.
            arrow = _arrow(table, keys) if keys else None
            for statement in (
                [requests.ask_copy(site, table.stored, reason)]
                if arrow is None
                else [requests.ask_repair(site, r) for r in repairs_of(table.stored, arrow)]
            ):
                b"".join(read(statement, "Null"))
    return _await(target, list(wanted), sync_once)


def _arrow(table: Table, keys: Keys) -> pa.Table | None:
    definition = table.definition
    if definition.keyless:
        return None
    with suppress(pa.ArrowException, OverflowError, ValueError):
        return pa.table(
            {
                stored: _array(values, definition.by_stored[stored].arrow_type)
                for stored, values in zip(definition.key, zip(*keys, strict=True), strict=True)
            }
        )
    return None


def _array(values: tuple[Any, ...], arrow_type: pa.DataType) -> pa.Array:
    array = pa.array(values)
    if pa.types.is_binary(array.type) and not pa.types.is_large_binary(arrow_type):
        array = array.cast(pa.string())
    if pa.types.is_timestamp(arrow_type):
        array = array.cast(pa.timestamp("us"))
    return array.cast(arrow_type)


def _await(
    target: str, names: list[Name], sync_once: Callable[[], object] | None
) -> dict[Name, str]:
    version, moved_at = -1, time.monotonic()
    while True:
        with open_reader(target) as read:
            site = site_of(target)
            asked = b"".join(read(requests.select_open(site, "stored"), "TSV")).decode().split()
            standing = read_standing(read, site)
        undone = {name: why for name in names if (why := _undone(name, standing, asked))}
        if all(standing.is_held(name) for name in undone):
            return undone
        if standing.commit.version != version:
            version, moved_at = standing.commit.version, time.monotonic()
        if time.monotonic() >= moved_at + _patience(target):
            # A target that is filled from a topic must go on from that topic.
            if sync_once is None or standing.commit.route:
                return dict.fromkeys(undone, "no sync has answered; it is done when one runs")
            with suppress(InUse):
                sync_once()
            sync_once, moved_at = None, time.monotonic()
            continue
        time.sleep(0.1)


def _patience(target: str) -> float:
    """For how many seconds a target may stand still. A first run has its kernels to compile."""
    if "://" in target:
        return 15
    return 120 if query_socket.is_served(Path(target)) else 0


def _undone(name: Name, standing: Standing, asked: list[str]) -> str:
    table = standing.holdings.catalog.followed.get(name)
    return "it was asked for" if table and table.stored in asked else standing.why_behind(name)


def run_resync(target: str, tables: Sequence[str]) -> int:
    """`binhouse resync`. With no tables, all of them. Returns the exit code."""
    with open_reader(target) as read:
        known = {str(name): name for name in read_standing(read, site_of(target)).names()}
    chosen = [named(table, known) for table in tables] or list(known.values())
    undone = read_again(target, dict.fromkeys(chosen), "binhouse resync asked for it")
    for name in chosen:
        if name in undone:
            log.warning("%s is not copied yet: %s", name, undone[name])
        else:
            log.info("%s is copied again", name)
    return 1 if undone else 0


def named(text: str, known: dict[str, Name]) -> Name:
    found = [name for full, name in known.items() if text in (full, name.table)]
    if len(found) != 1:
        hint = suggestion(text, known)
        raise Fatal(f"The target has no one table {text}. Write it as database.table.{hint}")
    return found[0]
