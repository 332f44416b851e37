"""The connections and threads that read MySQL, and how hard they may work it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from binhouse.verify.lag import Stopped
from ingest.mysql.address import Address
from ingest.mysql.connection import Connection

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Effort:
    connections: int = 4
    range_rows: int = 250_000
    rows_per_second: float = float("inf")


class Workers:
    def __init__(self, address: Address, effort: Effort, stopping: threading.Event) -> None:
        self.effort = effort
        self._address, self._stopping = address, stopping
        self._threads = ThreadPoolExecutor(effort.connections, "verify")
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._free_at = 0.0

    def close(self) -> None:
        self.interrupt()
        self._threads.shutdown(cancel_futures=True)
        for connection in self._idle:
            connection.close()

    def interrupt(self) -> None:
        with self._lock:
            for connection in self._busy:
                connection.interrupt()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with self._lock:
            connection = self._idle.pop() if self._idle else None
        connection = connection or Connection(self._address)
        with self._lock:
            self._busy.add(connection)
        usable = False
        try:
            self.check()
            yield connection
            usable = True
        finally:
            with self._lock:
                self._busy.remove(connection)
                if usable:
                    self._idle.append(connection)
                else:  # Part of an answer may be unread.
                    connection.close()

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """In order, and only a little ahead of the caller."""
        begun: deque[Future[Answer]] = deque()
        try:
            for item in items:
                begun.append(self._threads.submit(work, item))
                if len(begun) > self.effort.connections:
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            for future in begun:
                future.cancel()

    def wait_for_turn(self) -> None:
        """Comes before a statement, as a pause within one would keep its snapshot open."""
        self._stopping.wait(max(0, self._free_at - time.monotonic()))
        self.check()

    def charge(self, rows: int, began_at: float) -> None:
        with self._lock:
            self._free_at = max(self._free_at, began_at) + rows / self.effort.rows_per_second

    def check(self) -> None:
        if self._stopping.is_set():
            raise Stopped
