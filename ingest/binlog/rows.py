"""Rows events to the tables of a `Rows` message."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from changes.catalog import Catalog, State, Table, Wait
from changes.errors import TableFault
from changes.links import links_by_parent, referenced_columns
from changes.messages import FLAGS, ROW, SIGN, VERSION, Flag, Presence
from changes.schema import Kind, Name
from ingest.binlog.events import Events
from ingest.binlog.stamps import Stamper
from ingest.binlog.table_map import BODY_AT, column_widths, mapped_name
from ingest.columns import MOST_CELLS, ColumnBuilders, Encoding
from ingest.json_diff import json_edits
from ingest.kernels import images as kernels
from ingest.kernels.core import Bytes, Int64s, Malformed
from ingest.kernels.events import Role, match_table_maps
from ingest.kernels.images import Images, Layout, new_images
from ingest.mysql.server import Server
from ingest.presence import with_presences
from ingest.shaping.settling import condition_of
from ingest.tables import Stale

_MARKS = np.arange(64)
_SIGNS = np.where(_MARKS & kernels.OLD_IMAGE, -1, 1).astype(np.int8)
_FLAGS = (
    (_MARKS & kernels.PAIRED > 0) * Flag.PAIRED.value
    | (_MARKS & kernels.CASCADES > 0) * Flag.CASCADES.value
).astype(np.uint8)


@dataclass(frozen=True)
class _Reader:
    table: Table
    layout: Layout
    builders: ColumnBuilders


@dataclass(frozen=True)
class Batch:
    tables: dict[str, pa.Table]
    last_version: int


class RowDecoder:
    """For one catalog. It raises `Stale` for a table whose rows it cannot give exactly."""

    def __init__(self, server: Server, catalog: Catalog) -> None:
        self._server = server
        self._followed = catalog.followed
        self._links = links_by_parent(catalog.followed.values())
        with_history = {name for name, t in self._followed.items() if t.settings.history_days}
        self._stamped = with_history and with_history | self._links.keys()
        self._stamper = Stamper()
        self._names: dict[bytes, Name] = {}
        self._readers: dict[bytes, _Reader] = {}

    def survey(self, events: Events) -> dict[Name, tuple[bytes, Int64s]]:
        """For each table, mirrored or not, its table map and its rows events."""
        matches = match_table_maps(events.cells, events.roles)
        rows_events = np.flatnonzero(matches >= 0)
        rows_events = rows_events[matches[rows_events].argsort(kind="stable")]
        maps, firsts = np.unique(matches[rows_events], return_index=True)
        found: dict[Name, tuple[bytes, Int64s]] = {}
        for index, chosen in zip(maps, np.split(rows_events, firsts[1:]), strict=False):
            body = events.event(index)[BODY_AT:]
            if body not in self._names:
                self._names[body] = mapped_name(body, self._server.dialect)
            name = self._names[body]
            if name in self._followed:
                self._reader(name, body)
            if name in found:  # MySQL gave the table a new id on opening it again.
                chosen = np.sort(np.concatenate([found[name][1], chosen]))
            found[name] = body, chosen
        return found

    def decode(
        self, events: Events, survey: dict[Name, tuple[bytes, Int64s]], last_version: int
    ) -> Iterator[Batch]:
        work = []
        if self._stamped:
            self._stamper.take(events)
        counts, cells = np.zeros((2, len(events)), np.int64)
        for name, (body, chosen) in survey.items():
            if name in self._followed:
                reader = self._reader(name, body)
                if reader.table.definition.transactional:
                    chosen = chosen[events.roles[chosen] == Role.ROWS]
                columns = len(reader.layout.widths)
                with _blaming(name):
                    counts[chosen] = kernels.count_images(
                        events.cells, chosen, reader.layout, new_images(columns, 0)
                    )
                cells[chosen] = counts[chosen] * columns
                work.append((reader, chosen))
        if not counts.any():
            return
        last_versions = last_version + counts.cumsum()
        # A few bytes can stand for a thousand NULLs, so the bytes alone do not bound the memory.
        cuts = np.flatnonzero(np.diff(cells.cumsum() // MOST_CELLS)) + 1
        for start, end in pairwise([0, *cuts.tolist(), len(events)]):
            tables = {}
            for reader, chosen in work:
                chosen = chosen[chosen.searchsorted(start) : chosen.searchsorted(end)]
                if rows := int(counts[chosen].sum()):
                    images = new_images(len(reader.layout.widths), rows)
                    first_versions = last_versions[chosen] - counts[chosen] + 1
                    kernels.split_images(
                        events.cells, chosen, first_versions, reader.layout, images
                    )
                    with _blaming(reader.table.name):
                        decoded = _table(reader, events.data, images, rows)
                    if reader.table.name in self._stamped:
                        decoded = self._stamper.stamped(decoded, chosen, counts[chosen])
                    tables[reader.table.stored] = decoded
            if tables:
                yield Batch(tables, int(last_versions[end - 1]))

    def _reader(self, name: Name, body: bytes) -> _Reader:
        if body not in self._readers:
            table = self._followed[name]
            with _blaming(name):
                self._readers[body] = _Reader(
                    table,
                    self._layout(
                        table, column_widths(body, table.definition, self._server.dialect)
                    ),
                    ColumnBuilders(
                        table.definition.columns, Encoding.LOGGED, self._server.charsets
                    ),
                )
        return self._readers[body]

    def _layout(self, table: Table, widths: list[int]) -> Layout:
        columns = table.definition.columns
        watched = {*table.definition.key, *referenced_columns(self._links.get(table.name, ()))}
        if condition := condition_of(table.settings, table.definition):
            watched |= condition.columns
        is_json = np.zeros(len(widths), np.bool_)
        is_json[: len(columns)] = [column.kind is Kind.JSON for column in columns]
        return Layout(
            np.array(widths, np.int32),
            is_json,
            np.array([i for i, column in enumerate(columns) if column.stored in watched], np.int32),
            table.definition.keyless or table.settings.needs_old_rows,
        )


@contextmanager
def _blaming(name: Name) -> Iterator[None]:
    try:
        yield
    except (TableFault, Malformed) as fault:
        raise Stale({name: Wait(str(fault))}) from None


def _table(reader: _Reader, data: Bytes, images: Images, rows: int) -> pa.Table:
    arrays = reader.builders.build(data, images, rows)
    marks = images.marks[:rows]
    arrays[SIGN] = pa.array(_SIGNS[marks])
    arrays[VERSION] = pa.array(images.versions[:rows].view(np.uint64))
    arrays[FLAGS] = pa.array(_FLAGS[marks])
    if reader.table.definition.keyless:
        arrays[ROW] = arrays[VERSION]
    if (marks & kernels.PARTIAL).any():
        return _with_partial_images(arrays, reader.table, data, images, marks)
    return pa.table(arrays)


def _with_partial_images(
    arrays: dict[str, pa.Array], table: Table, data: Bytes, images: Images, marks: Bytes
) -> pa.Table:
    columns = table.definition.columns
    sizes = images.sizes[: len(columns), : len(marks)]
    absent, diffs = sizes == kernels.ABSENT, sizes <= kernels.JSON_DIFF
    _check_partial_images(table, absent, marks)
    for i in np.flatnonzero(diffs.any(axis=1)):
        starts = images.starts[i, : len(marks)][diffs[i]].tolist()
        ends = (starts + (kernels.JSON_DIFF - sizes[i][diffs[i]])).tolist()
        edits = json_edits([data[a:b].tobytes() for a, b in zip(starts, ends, strict=True)])
        arrays[columns[i].stored] = pc.replace_with_mask(
            arrays[columns[i].stored], pa.array(diffs[i]), pa.array(edits, pa.large_binary())
        )
    presence = (absent * np.uint8(Presence.ABSENT) + diffs * np.uint8(Presence.JSON_EDITS)).T
    return with_presences(pa.table(arrays), presence)


def _check_partial_images(table: Table, absent: NDArray[np.bool_], marks: Bytes) -> None:
    """What the applier would need in order to complete them, and may lack."""
    definition = table.definition
    operations, old = marks & kernels.OPERATION_MASK, marks & kernels.OLD_IMAGE > 0
    for column, left_out in zip(definition.columns, absent, strict=True):
        if (definition.keyless or column.stored in definition.key) and left_out[old].any():
            raise TableFault(f"a partial row image lacks {column.name}, by which rows are found")
        is_sent = table.state is not State.WATCHED and column.stored not in table.settings.excluded
        needs_default = is_sent and column.default is None
        if needs_default and left_out[operations == kernels.INSERT].any():
            raise TableFault(
                f"a partial row image leaves out {column.name}, whose default is not known;"
                " binlog_row_image = FULL avoids this"
            )
    in_ranges = table.state is State.COPYING and not table.snapshot
    looked_up = old if table.settings.needs_old_rows else old & (operations == kernels.UPDATE)
    if in_ranges and absent[:, looked_up].any():
        reason = "a partial row image came while it was being copied"
        raise Stale({table.name: Wait(reason, needs_snapshot=True)})
