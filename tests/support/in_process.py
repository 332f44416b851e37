"""`binhouse sync --once` without the cost of starting a process, for matrices of servers."""

import threading
from contextlib import ExitStack, closing

from binhouse import targets
from binhouse.pipeline import Pipeline
from ingest.source import MysqlSource
from storage.requests import Requests
from tests.support.compare import assert_equal
from tests.support.service import PATIENCE, plain_chdb


def catch_up(url, store, start_over=False, rules=None) -> dict[str, str]:
    """Returns the tables that are not up to date, with the reasons."""
    stopping = threading.Event()
    alarm = threading.Timer(PATIENCE, stopping.set)
    with ExitStack() as stack:
        alarm.start()
        stack.callback(alarm.cancel)
        source = stack.enter_context(closing(MysqlSource(url, True, start_over, rules)))
        source.check()
        target, engine = targets.open_store(str(store), stack)
        behind = Pipeline(source, target, stopping, lambda *_: None, Requests(engine)).run_once()
    assert not stopping.is_set(), "sync did not end"
    return {name.table: reason for name, reason in behind.items()}


def assert_catches_up(server, database, store, url=None, start_over=False):
    assert catch_up(url or server.url(database), store, start_over) == {}
    with plain_chdb(store) as query:
        assert_equal(server, database, query)
