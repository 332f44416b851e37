"""The target, as a reader sees it."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from binhouse.query import Reader
from binhouse.standing import Standing, as_engine, read_standing
from changes.errors import Fatal
from changes.messages import Commit
from changes.plain import unpack_commit
from changes.schema import Name
from storage import books, engine, sql
from storage.site import Site


class Mirror:
    """Any thread may use it. It runs one query at a time, which ClickHouse spreads over cores."""

    def __init__(self, read: Reader, site: Site) -> None:
        self._read = read
        self._lock = threading.Lock()
        self.site = site

    def stream(self, query: str, output_format: str) -> Iterator[bytes]:
        with self._lock:
            yield from self._read(query, output_format)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Strings come as bytes."""
        return engine.rows(as_engine(self.stream, self.site), query)

    def standing(self) -> Standing:
        return read_standing(self.stream, self.site)

    def last_commit(self) -> Commit:
        commits = self.site.book(books.COMMITS)
        [(packed,)] = self.rows(f"SELECT commit FROM {commits} ORDER BY version DESC LIMIT 1")
        return unpack_commit(packed)

    def rows_stored(self) -> int:
        """Committed or not. It is 0 for a user who may not see that."""
        parts = f"system.parts WHERE active AND database = {sql.text(self.site.data)}"
        with suppress(Fatal):
            [(rows,)] = self.rows(f"SELECT sum(rows) FROM {parts}")
            return int(rows)
        return 0

    def column_types(self, *views: Name) -> list[dict[str, str]]:
        """Of each view, in order. Empty if there is no such view."""
        found: dict[Name, dict[str, str]] = {view: {} for view in views}
        databases = ", ".join(sql.text(view.database) for view in views)
        tables = ", ".join(sql.text(view.table) for view in views)
        for row in self.rows(
            "SELECT database, table, name, type FROM system.columns"
            f" WHERE database IN ({databases}) AND table IN ({tables}) ORDER BY position"
        ):
            database, table, name, type_ = (cell.decode() for cell in row)
            found.get(Name(database, table), {})[name] = type_
        return list(found.values())
