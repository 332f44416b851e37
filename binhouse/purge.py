"""`binhouse purge`: asks the store's writer, and is that writer if no sync is running."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from binhouse import query_socket, targets
from binhouse.query import open_reader, site_of
from binhouse.requests import named
from binhouse.standing import read_standing
from changes.errors import Fatal, InUse, Unavailable
from storage import requests

_POLL_SECONDS = 0.2
_SERVER_PATIENCE_SECONDS = 10

log = logging.getLogger(__name__)


def run_purge(target: str, tables: Sequence[str]) -> int:
    """With no tables, all of them. Returns the exit code."""
    if target.startswith("kafka://"):
        raise Fatal("A topic forgets as its retention passes. Purge the stores that read it.")
    site = site_of(target)
    with open_reader(target) as read:
        standing = read_standing(read, site)
        known = {str(t.name): t.name for t in standing.holdings.tables.values()}
        token, statement = requests.ask_purge(site, [named(table, known) for table in tables])
        b"".join(read(statement, "Null"))
    log.info("purging; this waits for running queries, and until the files are gone")
    left = _outcome(target, requests.select_outcome(site, token))
    for name, reason in left.items():
        log.error("%s is not wholly purged: %s", name, reason)
    if standing.commit.route:
        log.warning("the Kafka topic keeps all that it carried until its retention passes")
    if not left:
        log.info("deleted rows and old values are gone from disk")
    return 1 if left else 0


def _outcome(target: str, query: str) -> dict[str, str]:
    tried_at = -float("inf")
    while True:
        try:
            with open_reader(target) as read:
                if answer := b"".join(read(query, "RawBLOB")):
                    return requests.outcome(answer)
        except Unavailable:
            if "://" in target:  # On a folder it means that sync has just stopped.
                raise
        if "://" in target:
            may_be_free = time.monotonic() > tried_at + _SERVER_PATIENCE_SECONDS
        else:
            may_be_free = not query_socket.is_served(Path(target))
        if may_be_free:
            with suppress(InUse):
                _serve(target)
            tried_at = time.monotonic()
        time.sleep(_POLL_SECONDS)


def _serve(target: str) -> None:
    with ExitStack() as stack:
        store, engine = targets.open_store(target, stack)
        progress = store.recover()
        inbox = requests.Requests(engine, store.purge)
        while progress:
            store.flush()
            inbox.open_requests(progress)
            if not inbox.is_purging:
                return
            time.sleep(_POLL_SECONDS / 4)
