"""What has to be asked of a server. Each survey has a thread, as any server may be stuck."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from binhouse.watch.monitor import Monitor
from binhouse.watch.report import Sizes
from changes.catalog import State
from changes.errors import Fatal, Unavailable
from changes.messages import Progress
from storage import books, sql
from storage.engine import Engine, rows

if TYPE_CHECKING:
    from ingest.mysql.connection import Connection

_CLOSING_SECONDS = 2

log = logging.getLogger(__name__)


class Repeated:
    """Does a job now and then, once the pipeline has opened its target."""

    def __init__(
        self, job: Callable[[], object], seconds: Callable[[], float], may_begin: Callable[[], bool]
    ):
        self._job, self._seconds, self._may_begin = job, seconds, may_begin
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="watch", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_CLOSING_SECONDS)

    def _work(self) -> None:
        pause, last_complaint = 0.5, ""
        while not self._closed.wait(pause):
            if not self._may_begin():
                continue
            pause = self._seconds()
            try:
                self._job()
            except (Fatal, Unavailable):
                pass  # The pipeline meets the same trouble, and reports it.
            except Exception as error:  # Whatever goes wrong here, the mirror must go on.
                if repr(error) != last_complaint and not self._closed.is_set():
                    last_complaint = repr(error)
                    log.warning("some figures of the status are out of date: %r", error)


def survey_store(monitor: Monitor, engine: Engine) -> None:
    standing = monitor.standing
    if standing and (
        standing.holdings.held
        or any(t.state is not State.LIVE for t in standing.holdings.catalog.tables.values())
    ):
        last = books.read_last(engine)
        monitor.kept = last.holdings.kept if last else {}
    else:
        monitor.kept = {}
    monitor.sizes = read_sizes(engine)
    disks = rows(engine, "SELECT free_space, total_space FROM system.disks WHERE NOT is_remote")
    free, size = min(disks, key=lambda disk: disk[0] / max(disk[1], 1), default=(math.inf,) * 2)
    monitor.figures["store"] = {
        "store_bytes": sum(size for _, _, size in monitor.sizes.values()),
        "disk_free_bytes": free,
        "disk_size_bytes": size,
    }


def read_sizes(engine: Engine) -> Sizes:
    """Rows and bytes of all shards together, and the parts of the shard that has most."""
    sizes: dict[str, tuple[int, int, int]] = {}
    for table, count, parts, size in rows(
        engine,
        "SELECT table, sum(rows), count(), sum(bytes_on_disk) FROM system.parts"
        f" WHERE active AND database = {sql.text(engine.site.data)} GROUP BY table",
    ):
        so_far = sizes.get(table.decode(), (0, 0, 0))
        sizes[table.decode()] = so_far[0] + count, max(so_far[1], parts), so_far[2] + size
    return sizes


def survey_mysql(monitor: Monitor, url: str) -> None:
    from ingest.mysql.address import parse_address
    from ingest.mysql.connection import Connection

    with Connection(parse_address(url)) as connection:
        monitor.figures["mysql"] = {"binlog_retention_seconds": binlog_retention(connection)}


def binlog_retention(connection: "Connection") -> float:
    """For how many seconds MySQL keeps a binlog file after its last write."""
    names = "binlog_expire_logs_seconds", "binlog_expire_logs_auto_purge", "expire_logs_days"
    shown = connection.rows("SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", [names])
    seconds, purges, days = map({row[0]: row[1] for row in shown}.get, names)
    limit = float(seconds or 0) or float(days or 0) * 86_400
    return limit if limit and purges != "OFF" else math.inf


def survey_topic(monitor: Monitor, url: str) -> None:
    """An applier that is working off a backlog learns capture's clock from the topic's end."""
    if not monitor.has_seen_the_end and (last := last_in_topic(url)):
        monitor.saw(last.commit)


def last_in_topic(url: str) -> Progress | None:
    from changes.kafka import tail, topics
    from changes.kafka.address import parse
    from changes.kafka.partition import Partition

    address = parse(url)
    if (topic := topics.find(address, address.topic)) is None:
        raise Fatal(f"Topic {address.topic} does not exist. Capture creates it.")
    with closing(Partition(address, topic)) as partition:
        start, end = partition.bounds()
        return tail.progress(partition, start, tail.survey(partition, start, end))
