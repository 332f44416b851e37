"""ClickHouse inside this process (chDB), on a folder that one process holds at a time."""

import fcntl
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import chdb
import pyarrow as pa

from changes.errors import Fatal, InUse, Unavailable
from storage import disk
from storage.engine import SETTINGS, failure, reads_only
from storage.site import Site
from storage.sql import assignments, name, text

LOCK_FILE = "binhouse.lock"

_OPTIONS = "memory_worker_period_ms=500"
"""By default the engine measures its memory 20 times a second, also at rest."""

# chDB formats each streamed block as a whole result, so only these can be put end to end.
STREAMABLE = {
    "csv", "jsoncompacteachrow", "jsoneachrow", "jsonlines", "native", "ndjson", "rowbinary",
    "tabseparated", "tabseparatedraw", "tsv", "tsvraw",
}  # fmt: skip


class Embedded:
    site = Site()
    given = "Python(given)"
    in_this_run = "0"

    def __init__(self, folder: Path) -> None:
        self._path = str(folder.resolve())
        if "?" in self._path:
            raise Fatal(f"chDB cannot open a folder with ? in its path: {self._path}. Rename it.")
        self._lock = (folder / LOCK_FILE).open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            disk.mend_definitions(folder)
            chdb._chdb.set_signal_handlers_enabled(False)
            self._keeper = chdb.connect(f"{self._path}?{_OPTIONS}")
        except (BlockingIOError, RuntimeError) as error:
            self._lock.close()
            if isinstance(error, BlockingIOError) or "cannot lock" in str(error).lower():
                raise InUse(
                    f"The store {folder} is in use by another process. Stop that one first."
                ) from None
            raise Fatal(f"ClickHouse cannot open the store {folder}: {error}") from None
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._all_whole_at = time.time()
        self._failed_writes = self._count_failed_writes()
        self._written_at = time.monotonic()
        self._others_wrote = threading.Event()
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch_merges, name="disk", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._check_writes()
        while not self._idle.empty():
            self._idle.get().close()
        self._keeper.close()
        self._lock.close()

    def begin(self) -> None:
        """The folder's lock keeps other writers out, and no statement outlives its caller."""

    def check(self) -> None:
        pass

    def others_may_have_written(self) -> bool:
        if wrote := self._others_wrote.is_set():
            self._others_wrote.clear()
        return wrote

    def run(self, sql: str) -> None:
        self._check_writes()
        if not sql.startswith("DROP "):
            disk.check_room(self._path)
        self._query(sql, "Null", None)

    def write(
        self, table: str, sql: str, given: pa.Table | None = None, key: Sequence[str] = ()
    ) -> None:
        disk.check_room(self._path)
        self._written_at = time.monotonic()
        # Rows are relied on only by a later statement: a commit, or the drop of a folded slot.
        if not sql.startswith(f"INSERT INTO {name(self.site.data)}."):
            self._check_writes()
        alter = f"ALTER TABLE {table} "
        on_rows = (f"{alter}DROP PARTITION ", f"{alter}DELETE ")
        if not sql.startswith(alter) or sql.startswith(on_rows):
            self._query(sql, "Null", given)
            return
        with disk.definition_kept(self._path, self._definition_file(table)):
            self._query(sql, "Null", given)
            self._check_writes()

    def everywhere(self, sql: str) -> list[pa.Table]:
        return [self.select(sql)]

    def select(self, sql: str, given: pa.Table | None = None) -> pa.Table:
        answer = self._query(sql, "ArrowStream", given)
        return pa.ipc.open_stream(answer).read_all() if answer else pa.table({})

    def session(self) -> Any:
        """A chDB connection with the engine's own defaults, which the caller closes."""
        return chdb.connect(self._path)

    def user_query(self, sql: str, output_format: str) -> Iterator[bytes]:
        with _translated(), closing(self.session()) as connection:
            if output_format.lower() in STREAMABLE and _is_one_select(sql):
                with connection.send_query(sql, output_format) as blocks:
                    yield from (block.bytes() for block in blocks)
                return
            try:
                answer = connection.query(sql, output_format).bytes()
            finally:
                if not reads_only(sql):
                    self._others_wrote.set()
                    self._check_writes()
            yield answer

    def _definition_file(self, table: str) -> Path:
        named = "concat('`', database, '`.`', name, '`')"
        found = f"SELECT metadata_path FROM system.tables WHERE {named} = {text(table)}"
        return Path(self._path, self._query(found, "RawBLOB", None).decode())

    def _count_failed_writes(self) -> int:
        return int(self._query(disk.FAILED_WRITES, "TSV", None))

    def _check_writes(self) -> None:
        now = time.time()
        if self._count_failed_writes() > self._failed_writes:
            disk.stop_after_failed_write(self._path, self._all_whole_at)
        self._all_whole_at = now

    def _watch_merges(self) -> None:
        at_rest = False
        while not self._closing.wait(disk.WATCH_SECONDS_AT_REST if at_rest else disk.WATCH_SECONDS):
            with suppress(Fatal, Unavailable):
                self._check_writes()
            at_rest = time.monotonic() > self._written_at + disk.AT_REST_AFTER_SECONDS

    def _query(self, sql: str, output_format: str, given: pa.Table | None) -> bytes:
        with _translated():
            try:
                connection = self._idle.get_nowait()
            except queue.Empty:
                connection = chdb.connect(self._path)
                connection.query(f"SET {assignments(SETTINGS)}")
            try:
                tables = None if given is None else {"given": given}
                answer: bytes = connection.query(sql, output_format, tables=tables).bytes()
                return answer
            finally:
                self._idle.put(connection)


def _is_one_select(sql: str) -> bool:
    """A false no only means that the answer is held in memory."""
    return reads_only(sql) and not any(
        mark in sql.upper() for mark in ("FORMAT ", "OUTFILE", "TOTALS")
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise failure(str(error)) from None
