"""What watching costs an idle sync: python -m benchmarks.watching_cost [TABLES]

It fills a store, and then takes the process's CPU time over two minutes: first with only the
engine open, then also with the surveys and the posting of a sync --listen, and a scrape each 15 s.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from threading import Event

from binhouse import targets
from binhouse.demo.mysql_server import MySQLServer
from binhouse.pipeline import Pipeline
from binhouse.watch import wiring
from binhouse.watch.metrics import Metrics
from binhouse.watch.monitor import Monitor
from ingest.source import MysqlSource

_SCRAPE_SECONDS, _MINUTE = 15, 60


def _share_of_a_core(now_and_then: Callable[[], object]) -> float:
    began, used = time.monotonic(), time.process_time()
    for _ in range(2 * _MINUTE // _SCRAPE_SECONDS):
        now_and_then()
        time.sleep(_SCRAPE_SECONDS)
    return (time.process_time() - used) / (time.monotonic() - began)


def main(tables: int) -> None:
    with MySQLServer() as server, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        script = (f"CREATE TABLE t{n} (id INT KEY) SELECT 1 AS id;" for n in range(tables))
        server.run(f"CREATE DATABASE d; USE d; {''.join(script)}".encode())
        url, monitor = server.url("d"), Monitor()
        store, engine = targets.open_store(folder, stack)
        source = MysqlSource(url, True, False, None)
        Pipeline(source, store, Event(), lambda *_: None, None, monitor).run_once()
        source.close()
        engine_alone = _share_of_a_core(lambda: None)
        wiring.watch(monitor, url, folder, engine, True, stack)
        watched = _share_of_a_core(Metrics(monitor).text)
    print(f"{tables:,} tables: {engine_alone:.2%} of a core unwatched, {watched:.2%} watched")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
