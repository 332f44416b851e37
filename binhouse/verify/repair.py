"""Mends tables that differ, by the cheapest means that works. Only sync ever writes rows."""

import logging
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from binhouse.query import open_reader, site_of
from binhouse.requests import Keys, read_again
from binhouse.standing import read_standing
from binhouse.verify.lag import BEHIND, ELSEWHERE
from binhouse.verify.results import Result, Verdict
from changes.errors import InUse
from changes.schema import Kind, Name

_REASON = "binhouse verify found that it differs from MySQL"

log = logging.getLogger(__name__)


def repair(
    source: str,
    target: str,
    config: Path | None,
    found: list[Result],
    verify: Callable[[list[Name]], Iterable[Result]],
) -> list[Result]:
    """Returns the last result for each table."""
    results = {result.table: result for result in found}
    with open_reader(target) as read:
        from_topic = bool(read_standing(read, site_of(target)).commit.route)
    # A sync from here would turn the target over to this server, or away from its topic.
    may_sync = not from_topic and all(result.behind != ELSEWHERE for result in found)

    def sync_once() -> None:
        _sync_once(source, target, config)

    def verify_again(names: Iterable[Name]) -> None:
        results.update({result.table: result for result in verify(list(names))})

    unequal = [result for result in found if result.verdict is not Verdict.EQUAL]
    if may_sync and any(r.behind == BEHIND or r.verdict is Verdict.COPYING for r in unequal):
        log.info("bringing the target up to date first, unless a sync is running")
        with suppress(InUse):
            sync_once()
        verify_again(result.table for result in unequal)

    unmended = list(results)
    for by_key in True, False:
        wanted = {
            name: _keys(results[name]) if by_key else None
            for name in unmended
            if results[name].verdict is Verdict.DIFFERENT
        }
        if not wanted:
            break
        for name, keys in wanted.items():
            log.info("reading %s of %s again", f"{len(keys)} rows" if keys else "all", name)
        undone = read_again(target, wanted, _REASON, sync_once if may_sync else None)
        for name, reason in undone.items():
            log.warning("%s is not repaired: %s", name, reason)
        verify_again(wanted)
        unmended = [name for name, keys in wanted.items() if keys and name not in undone]
    return list(results.values())


def _keys(result: Result) -> Keys | None:
    """None if it takes a new copy."""
    layout = result.layout
    if layout is None or not result.keys:
        return None
    keys = []
    for key in result.keys:
        values = []
        for field, cell in zip(layout.key, key.cells, strict=True):
            if field.is_companion:
                if cell:  # Rows cannot be asked for by a companion.
                    return None
            elif field.column.kind in (Kind.FLOAT, Kind.DOUBLE):
                values.append(field.show(cell or b"").encode())
            else:
                values.append(cell or b"")
        keys.append(tuple(values))
    return keys


def _sync_once(source: str, target: str, config: Path | None) -> None:
    from binhouse.sync import run_sync

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        run_sync(source, target, once=True, start_over=False, config_file=config)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
