"""Threads that read tables, and hand their rows to the thread that follows the binlog."""

import os
import queue
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from changes.catalog import Table
from changes.errors import TableFault
from changes.messages import ROW
from ingest.copy.ranges import RANGE_ROWS, Range, Ranges
from ingest.copy.result import Selection
from ingest.mysql.address import Address
from ingest.mysql.connection import Connection, quoted

THREADS = min(4, max(2, os.cpu_count() or 1))
_FIRST_COPIED_ROW = 1 << 63
"""Streamed rows of a keyless table are numbered by their version, which stays below this."""


@dataclass(eq=False)
class Job:
    table: Table
    selection: Selection
    ranges: Ranges
    cancelled: bool = False
    cutting: threading.Lock = field(default_factory=threading.Lock)


class Report(NamedTuple):
    job: Job
    outcome: pa.Table | Range | Exception
    """Some rows; or a range whose rows have all been reported; or why reading stopped."""


class Readers:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._reports: queue.Queue[Report] = queue.Queue(maxsize=2 * THREADS)
        self._jobs: deque[Job] = deque()
        self._lock = threading.Lock()
        self._range_threads = 0
        self._connections: set[Connection] = set()
        self._closed = False

    def read_in_ranges(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            for _ in range(self._range_threads, THREADS):
                threading.Thread(target=self._read_ranges, name="copy", daemon=True).start()
            self._range_threads = THREADS

    def read_in_snapshot(self, jobs: list[Job], snapshot: Connection) -> None:
        arguments = jobs, snapshot
        threading.Thread(target=self._read_whole, args=arguments, name="copy", daemon=True).start()

    def reports(self, wait: float) -> Iterator[Report]:
        with suppress(queue.Empty):
            for i in range(self._reports.maxsize):
                yield self._reports.get(timeout=wait if i == 0 else 0)

    def close(self) -> None:
        self._closed = True
        for connection in list(self._connections):
            connection.interrupt()

    def _read_ranges(self) -> None:
        connection = None
        while job := self._next_job():
            try:
                connection = connection or self._opened(Connection(self._address))
                with job.cutting:
                    part = None if job.ranges.exhausted else job.ranges.next(connection)
                if part:
                    job.ranges.dense = self._read(job, connection, part) >= RANGE_ROWS // 8
            except Exception as error:
                self._release(connection)
                connection = None
                self._fail(job, error)
        self._release(connection)

    def _read_whole(self, jobs: list[Job], snapshot: Connection) -> None:
        self._opened(snapshot)
        for index, job in enumerate(jobs):
            try:
                if not job.cancelled:
                    self._read(job, snapshot, Range(None, None, ""))
            except Exception as error:
                self._fail(job, error)
                for later in jobs[index + 1 :]:
                    self._fail(later, TableFault(f"its snapshot ended at {job.table.name}"))
                break
        self._release(snapshot)

    def _next_job(self) -> Job | None:
        with self._lock:
            while self._jobs and (self._jobs[0].cancelled or self._jobs[0].ranges.exhausted):
                self._jobs.popleft()
            if self._jobs and not self._closed:
                return self._jobs[0]
            self._range_threads -= 1
            return None

    def _read(self, job: Job, connection: Connection, part: Range) -> int:
        definition, count = job.table.definition, 0
        values = [quoted(column.name) for column in job.selection.columns]
        for rows in job.selection.read(
            connection, values, f"FROM {quoted(job.table.name)} {part.where}"
        ):
            if definition.keyless:
                numbers = np.arange(count, count + len(rows), dtype=np.uint64)
                rows = rows.append_column(ROW, pa.array(numbers + np.uint64(_FIRST_COPIED_ROW)))
            count += len(rows)
            if job.cancelled:
                raise TableFault("it is no longer wanted")
            self._report(Report(job, rows))
        self._report(Report(job, part))
        return count

    def _fail(self, job: Job, error: Exception) -> None:
        job.ranges.exhausted = True
        self._report(Report(job, error))

    def _report(self, report: Report) -> None:
        while not self._closed:
            with suppress(queue.Full):
                return self._reports.put(report, timeout=0.2)
        return None

    def _opened(self, connection: Connection) -> Connection:
        self._connections.add(connection)
        if self._closed:
            connection.interrupt()
        return connection

    def _release(self, connection: Connection | None) -> None:
        if connection:
            self._connections.discard(connection)
            connection.close()
