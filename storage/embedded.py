"""ClickHouse inside this process (chDB), on a folder that one process holds at a time."""

import fcntl
import queue
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import chdb
import pyarrow as pa

from changes.errors import Fatal, InUse
from storage.engine import SETTINGS, failure, reads_only
from storage.site import Site
from storage.sql import assignments

LOCK_FILE = "binhouse.lock"

# chDB formats each streamed block as a whole result, so only these can be put end to end.
_STREAMABLE = {
    "csv", "jsoncompacteachrow", "jsoneachrow", "jsonlines", "native", "ndjson", "rowbinary",
    "tabseparated", "tabseparatedraw", "tsv", "tsvraw",
}  # fmt: skip


class Embedded:
    site = Site()
    given = "Python(given)"

    def __init__(self, folder: Path) -> None:
        self._path = str(folder.resolve())
        if "?" in self._path:
            raise Fatal(f"chDB cannot open a folder with ? in its path: {self._path}. Rename it.")
        self._lock = (folder / LOCK_FILE).open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            chdb._chdb.set_signal_handlers_enabled(False)
            self._keeper = chdb.connect(self._path)
        except (BlockingIOError, RuntimeError) as error:
            self._lock.close()
            if isinstance(error, BlockingIOError) or "lock" in str(error).lower():
                raise InUse(
                    f"The store {folder} is in use by another process. Stop that one first."
                ) from None
            raise Fatal(f"ClickHouse cannot open the store {folder}: {error}") from None
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
        self._keeper.close()
        self._lock.close()

    def begin(self) -> None:
        """The folder's lock keeps other writers out, and no statement outlives its caller."""

    def check(self) -> None:
        pass

    def run(self, sql: str) -> None:
        self._query(sql, "Null", None)

    def write(
        self, table: str, sql: str, given: pa.Table | None = None, key: Sequence[str] = ()
    ) -> None:
        self._query(sql, "Null", given)

    def everywhere(self, sql: str) -> list[pa.Table]:
        return [self.select(sql)]

    def select(self, sql: str, given: pa.Table | None = None) -> pa.Table:
        answer = self._query(sql, "ArrowStream", given)
        return pa.ipc.open_stream(answer).read_all() if answer else pa.table({})

    def user_query(self, sql: str, output_format: str) -> Iterator[bytes]:
        with _translated(), closing(chdb.connect(self._path)) as connection:
            if output_format.lower() in _STREAMABLE and _is_one_select(sql):
                with connection.send_query(sql, output_format) as blocks:
                    yield from (block.bytes() for block in blocks)
            else:
                yield connection.query(sql, output_format).bytes()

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
