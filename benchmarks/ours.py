"""binhouse, straight into a folder and through Kafka."""

import atexit
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar, Self

from benchmarks.checks import Query, expect, expect_same_rows, shows_last_mark
from benchmarks.contender import Contender
from benchmarks.processes import BINHOUSE, Cost, run
from benchmarks.source import Source
from binhouse import query_socket
from binhouse.demo.child import Child
from binhouse.query import open_reader
from tests.support.kafka_broker import KafkaBroker


class Direct(Contender):
    config: ClassVar[str] = ""
    ssl_mode: ClassVar[str] = "DISABLED"

    @cached_property
    def target(self) -> str:
        return str(self.folder / "store")

    def command(self) -> list[str]:
        command = [*BINHOUSE, "sync", self.source.url(self.ssl_mode), self.target, "--once"]
        if not self.config:
            return command
        file = self.folder / "binhouse.toml"
        file.write_text(self.config)
        return [*command, "--config", str(file)]

    def catch_up(self) -> Cost:
        return run(self.command(), Path.cwd())

    def check(self, changes: int) -> None:
        with self.reading() as query:
            for table in self.workload.tables:
                expect_same_rows(self.source, table, query)

    @contextmanager
    def reading(self) -> Iterator[Query]:
        with open_reader(self.target) as read:
            yield lambda sql: b"".join(read(sql, "TSV")).decode()


class ThroughKafka(Direct):
    """Capture and apply run at the same time, as they do in production."""

    def catch_up(self) -> Cost:
        topic = _broker().url(self._topic)
        began_at = time.perf_counter()
        with RunningSync(self.source, self.folder, topic) as apply:
            run([*BINHOUSE, "sync", self.source.url(), topic, "--once"], Path.cwd())
            apply.wait_for_mark(self.workload.tables[0])
        return Cost(time.perf_counter() - began_at)

    def race(self) -> Cost:
        before = self._topic_bytes()
        cost = super().race()
        self.figures["topic_bytes"] = self._topic_bytes() - before
        return cost

    @cached_property
    def _topic(self) -> str:
        return f"bench-{secrets.token_hex(4)}"

    def _topic_bytes(self) -> int:
        segments = _broker().folder.glob(f"data/{self._topic}-0/*.log")
        return sum(segment.stat().st_size for segment in segments)


class RunningSync:
    """`binhouse sync` into the store in `folder`. Stopping it folds what is staged."""

    def __init__(self, source: Source, folder: Path, topic: str = "") -> None:
        self._source, self.store = source, folder / "store"
        self._command = [*BINHOUSE, "sync", topic or source.url(), str(self.store)]
        self._log = folder / "sync.log"

    def __enter__(self) -> Self:
        self.child = Child(self._command, self._log)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        code = self.child.stop()
        if not failure:
            expect("the exit code of sync", code, 0)

    def query(self, sql: str) -> str:
        return b"".join(query_socket.ask(self.store, sql, "TSV")).decode()

    def wait_for_mark(self, table: str) -> None:
        self.child.wait_until(
            lambda: shows_last_mark(self._source, self.query, table), "sync to catch up", 3600
        )


@cache
def _broker() -> KafkaBroker:
    broker = KafkaBroker()
    broker.__enter__()
    atexit.register(broker.__exit__)
    return broker
