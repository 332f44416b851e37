"""`binhouse sync`: opens the two ends, and runs the pipeline between them until told to stop."""

import logging
import os
import signal
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import xxhash

from binhouse import interpreter, targets
from binhouse.pipeline import Pipeline
from binhouse.progress import CopyProgress
from binhouse.watch import wiring
from binhouse.watch.lag import Role
from binhouse.watch.monitor import READY_LAG_SECONDS, Monitor
from changes.errors import Fatal
from changes.messages import Inbox, Source, Target
from ingest.shaping.rules import Rules
from storage.engine import Engine
from storage.requests import Requests

if TYPE_CHECKING:
    from binhouse.config import Config
    from storage.embedded import Embedded

log = logging.getLogger(__name__)


class Ports(NamedTuple):
    """As the command line gives them."""

    listen: str | None = None
    ready_lag: float = READY_LAG_SECONDS
    query: str | None = None


def run_sync(
    origin: str,
    destination: str,
    once: bool,
    start_over: bool,
    config_file: Path | None = None,
    ports: Ports | None = None,
) -> int:
    """Returns the exit code. The target is not touched until the source is known to be usable."""
    interpreter.lighten()
    stopping, ports = _stop_on_signals(), ports or Ports()
    config = _config(config_file, origin)
    monitor = Monitor(wiring.role_of(origin, destination), ports.ready_lag)
    targets.check_for_sync(destination)
    if ports.query is not None:
        from binhouse.query_port.web import query_port, serve

        for_readers = query_port(ports.query, destination)
    with ExitStack() as stack:
        if ports.listen is not None:
            from binhouse.listening import parse_place
            from binhouse.watch.web import listen

            listen(parse_place(ports.listen, "--listen"), monitor, stack)
        rules = config.rules if config else None
        source = stack.enter_context(closing(_source(origin, destination, once, start_over, rules)))
        target, inbox, engine = _target(origin, destination, stack)
        if ports.query is not None:
            serve(for_readers, cast("Embedded", engine), stack)
        wiring.watch(monitor, origin, destination, engine, ports.listen is not None, stack)
        if config and config.verify.rows_per_second and not once:
            if engine and monitor.role is Role.DIRECT:
                wiring.verify_in_background(monitor, origin, destination, engine, config, stack)
            else:
                log.warning("[verify] has no effect with Kafka. Run binhouse verify instead")
        watcher = stack.enter_context(closing(CopyProgress()))
        pipeline = Pipeline(source, target, stopping, watcher.update, inbox, monitor)
        if not once:
            pipeline.run_forever()
            log.info("stopped")
            return 0
        behind = pipeline.run_once()
    if stopping.is_set():
        log.error("stopped before all was committed; the next run goes on from here")
        return 1
    for name, reason in behind.items():
        log.error("%s is not up to date: %s", name, reason)
    return 1 if behind else 0


def _config(file: Path | None, origin: str) -> "Config | None":
    if file is None:
        return None
    from binhouse.config import read_config

    return read_config(file, needs_mask_key=origin.startswith("mysql://"))


def _source(
    origin: str, destination: str, once: bool, start_over: bool, rules: Rules | None
) -> Source:
    if origin.startswith("mysql://"):
        from ingest.source import MysqlSource

        source = MysqlSource(origin, once, start_over, rules)
        source.check()
        return source
    if origin.startswith("kafka://"):
        from changes.kafka.source import KafkaSource

        needs_config = rules is not None and rules.shapes_tables
        return KafkaSource(origin, once, start_over, _consumer_group(destination), needs_config)
    raise Fatal(
        "The source must be mysql://user:password@host:port/database or kafka://host:port/topic."
    )


def _target(origin: str, destination: str, stack: ExitStack) -> tuple[Target, Inbox, Engine | None]:
    if not destination.startswith("kafka://"):
        store, engine = targets.open_store(destination, stack)
        return store, Requests(engine, store.purge), engine
    if not origin.startswith("mysql://"):
        raise Fatal("A topic can be filled only straight from MySQL.")
    from changes.kafka.target import KafkaTarget

    topic = stack.enter_context(closing(KafkaTarget(destination)))
    return topic, topic, None


def _consumer_group(destination: str) -> str:
    place = targets.identity(destination)
    return f"binhouse-{xxhash.xxh32_hexdigest(os.fsencode(place))}"


def _stop_on_signals() -> threading.Event:
    """The first signal stops at the next commit, and the second at once, which is also safe."""
    stopping = threading.Event()

    def stop(number: int, _frame: object) -> None:
        if stopping.is_set():
            os._exit(128 + number)
        stopping.set()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    return stopping
