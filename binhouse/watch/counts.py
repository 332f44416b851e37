"""Counts the rows that pass, a whole column at a time."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from changes.catalog import Catalog, State
from changes.messages import FLAGS, SIGN, Commit, Copied, Flag, Joined, Message, Rewind, Rows
from changes.schema import Name

WRITE, DELETE, COPY = OPERATIONS = "write", "delete", "copy"
"""A write is an INSERT or an UPDATE: the stream gives both as the row's new image."""
INEXACT = "inexact"

Counts = Counter[tuple[Name, str]]


class RowCounter:
    """Rows count once they are durable, so those that a retry reads again count once."""

    def __init__(self) -> None:
        self._open: Counts = Counter()
        self._whole: Counts = Counter()
        self._catalog = self._committed_catalog = Catalog()

    def restart(self, catalog: Catalog) -> None:
        self._open, self._whole = Counter(), Counter()
        self._catalog = self._committed_catalog = catalog

    def add(self, message: Message) -> None:
        match message:
            case Rows():
                for stored, rows in message.tables.items():
                    self._count(stored, rows)
            case Copied():
                self._count(message.stored, message.rows)
            case Commit():
                self._whole.update(self._open)
                self._open, self._committed_catalog = Counter(), self._catalog
            case Rewind():
                self._open, self._catalog = Counter(), self._committed_catalog
            case Catalog():
                self._catalog = message
            case Joined():
                self._catalog = message.catalog

    def take(self) -> Counts:
        """Those that a commit has followed."""
        whole, self._whole = self._whole, Counter()
        return whole

    def _count(self, stored: str, rows: pa.Table) -> None:
        table = self._catalog.tables.get(stored)
        if table is None or table.state is State.WATCHED:
            return
        columns, is_new = rows.column_names, np.True_
        if SIGN in columns:
            is_new = rows[SIGN].to_numpy() > 0
            written = int(np.count_nonzero(is_new))
            self._open[table.name, WRITE] += written
            if written < len(rows):
                alone = (rows[FLAGS].to_numpy() & int(Flag.PAIRED)) == 0
                self._open[table.name, DELETE] += int(np.count_nonzero(alone & ~is_new))
        else:
            self._open[table.name, COPY] += len(rows)
        for column in columns:
            if column.endswith("_exact"):
                filled = pc.binary_length(rows[column]).to_numpy() > 0
                self._open[table.name, INEXACT] += int(np.count_nonzero(filled & is_new))
