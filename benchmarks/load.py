"""A steady load of one-row transactions."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.source import Source

TRANSACTIONS_A_SECOND = 1000


@contextmanager
def steady_load(source: Source, statement: Callable[[int], str]) -> Iterator[list[float]]:
    """Runs statement 0, 1, 2… Gives a growing list of when each was committed."""
    committed_at: list[float] = []
    stopping = threading.Event()

    def write() -> None:
        with source.server.connect(source.database) as connection, connection.cursor() as cursor:
            began_at = time.perf_counter()
            while not stopping.is_set():
                due = began_at + len(committed_at) / TRANSACTIONS_A_SECOND
                time.sleep(max(0, due - time.perf_counter()))
                cursor.execute(statement(len(committed_at)))
                committed_at.append(time.perf_counter())

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield committed_at
        finally:
            stopping.set()
            writing.result()
    source.mark()


def pace(committed_at: list[float]) -> float:
    """Transactions a second. On a busy machine it falls short of what was asked."""
    return (len(committed_at) - 1) / (committed_at[-1] - committed_at[0])
