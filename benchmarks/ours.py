"""binhouse, straight into a folder and through Kafka."""

import atexit
import secrets
import sys
import time
from functools import cache, cached_property

from benchmarks.contender import Contender, expect_same_orders, timed
from binhouse.demo.child import Child
from binhouse.query import run_query
from changes.errors import Fatal, Unavailable
from tests.support.kafka_broker import KafkaBroker

_SYNC = (sys.executable, "-m", "binhouse", "sync")


class Direct(Contender):
    work = "committed in ClickHouse"
    copies = True

    def catch_up(self) -> float:
        return timed([*_SYNC, self._mysql(), "store", "--once"], self.folder)

    def check(self, changes: int) -> None:
        expect_same_orders(self.source, self.folder / "store")

    def _mysql(self) -> str:
        return self.source.server.url(self.source.database) + "?ssl-mode=DISABLED"


class ThroughKafka(Direct):
    """Capture and apply run at the same time, as they do in production."""

    work = "through Kafka, committed in ClickHouse"

    def catch_up(self) -> float:
        topic, mark = self._topic, self.source.mark()
        start = time.perf_counter()
        apply = Child([*_SYNC, topic, self.folder / "store"], self.folder / "apply.log")
        try:
            timed([*_SYNC, self._mysql(), topic, "--once"], self.folder)
            apply.wait_until(lambda: self._shows(mark), "apply to catch up", seconds=3600)
            return time.perf_counter() - start
        finally:
            apply.stop()

    @cached_property
    def _topic(self) -> str:
        return str(_broker().url(f"orders-{secrets.token_hex(4)}"))

    def _shows(self, mark: int) -> bool:
        def ask(sql: str) -> bytes:
            return b"".join(run_query(str(self.folder / "store"), sql, "TSV"))

        try:
            ask(f"DESCRIBE {self.source.database}.orders")  # It has no view until it is copied.
            return int(ask(f"SELECT max(id) FROM {self.source.database}.marks")) >= mark
        except (Fatal, Unavailable):
            return False


@cache
def _broker() -> KafkaBroker:
    broker = KafkaBroker()
    broker.__enter__()
    atexit.register(broker.__exit__)
    return broker
