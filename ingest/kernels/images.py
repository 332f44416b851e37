"""Finds each value of each row, in binlog rows events and in binary result sets.

Layouts follow MySQL's rows_event.h and rpl_record.cc, and protocol_classic.cc.

A column's width is its size in bytes or, negated, the size of the length that comes before it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.kernels.core import (
    AHEAD,
    NULL,
    Bytes,
    Cells,
    Int32s,
    Int64s,
    Malformed,
    in_place,
    little_endian,
    packed_integer,
    prefetch,
    step,
    u8,
    u16,
)

ABSENT = -2
"""The size of a cell that the image leaves out."""
JSON_DIFF = -3
"""A cell that holds n bytes of JSON edits has the size JSON_DIFF - n."""
PACKED_LENGTH = -9
"""The width of a column whose length is a length-encoded integer."""

INSERT, UPDATE, DELETE = 0, 1, 2
OPERATION_MASK, OLD_IMAGE, PARTIAL, CASCADES, PAIRED = 3, 4, 8, 16, 32
"""The bits of an image's mark."""

_TYPE_AT, _ROW_FLAGS_AT, _FIXED_PART = 4, 25, 27
_FIRST_V1, _FIRST_V2, _PARTIAL_UPDATE = 23, 30, 39
_NO_FOREIGN_KEY_CHECKS, _CASCADES_ARE_LOGGED = 2, 16
_PARTIAL_JSON_OPTION = 1


class Layout(NamedTuple):
    widths: Int32s
    is_json: NDArray[np.bool_]
    watched: Int32s
    """The columns whose change makes an UPDATE's old image worth keeping."""
    keeps_old_images: bool


class Images(NamedTuple):
    """Cells by column and row, and for each row its mark and its version."""

    starts: Int32s
    sizes: Int32s
    marks: Bytes
    versions: Int64s


class _Event(NamedTuple):
    operation: int
    mark: int
    has_json_options: bool
    first_columns: int
    second_columns: int
    """Where the bitmaps of the logged columns are."""
    first_count: int
    second_count: int
    at: int
    end: int


def new_images(columns: int, rows: int) -> Images:
    # An odd stride keeps a row's cells out of each other's cache sets. Row `rows` is scratch.
    starts, sizes = np.empty((2, columns, rows + 2 | 1), np.int32)
    return Images(starts, sizes, np.empty(rows + 2, np.uint8), np.empty(rows + 2, np.int64))


def count_images(events: Cells, chosen: Int64s, layout: Layout, scratch: Images) -> Int64s:
    """How many images of each chosen event `split_images` keeps. It also checks them all."""
    counts = np.empty(len(chosen), np.int64)
    _count_each(events, chosen, layout, scratch, counts)
    return counts


@in_place
def _count_each(
    events: Cells, chosen: Int64s, layout: Layout, scratch: Images, counts: Int64s
) -> None:
    for i, index in enumerate(chosen):
        prefetch(events, chosen[min(i + AHEAD, len(chosen) - 1)])
        counts[i] = _split_event(events, index, layout, scratch, 0, 0)


@in_place
def split_images(
    events: Cells, chosen: Int64s, first_versions: Int64s, layout: Layout, images: Images
) -> None:
    row = 0
    for i, index in enumerate(chosen):
        prefetch(events, chosen[min(i + AHEAD, len(chosen) - 1)])
        count = _split_event(events, index, layout, images, row, 1)
        for image in range(count):
            images.versions[row + image] = first_versions[i] + image
        row += count


@step
def _split_event(
    events: Cells, index: int, layout: Layout, images: Images, row: int, stride: int
) -> int:
    """With a stride of 0, each row overwrites the last."""
    data = events.data
    event = _read_header(data, events.starts[index], events.sizes[index], len(layout.widths))
    at, count = event.at, 0
    while at < event.end:
        before = at
        at, partial = _split_image(data, at, event, False, layout, images, row)
        kept = 1
        if event.operation != UPDATE:
            images.marks[row] = event.mark | partial | OLD_IMAGE * (event.operation == DELETE)
        else:
            at, new_partial = _split_image(data, at, event, True, layout, images, row + 1)
            if new_partial or layout.keeps_old_images or _moved(data, layout, images, row):
                images.marks[row] = event.mark | partial | PAIRED | OLD_IMAGE
                images.marks[row + 1] = UPDATE | new_partial | PAIRED
                kept = 2
            elif stride:
                for column in range(len(layout.widths)):
                    images.starts[column, row] = images.starts[column, row + 1]
                    images.sizes[column, row] = images.sizes[column, row + 1]
                images.marks[row] = UPDATE
        if at == before:
            raise Malformed("a rows event has bytes left over")
        count += kept
        row += kept * stride
    return count


@step
def _read_header(data: Bytes, start: int, size: int, columns: int) -> _Event:
    kind, end = u8(data, start + _TYPE_AT), start + size
    at = start + _FIXED_PART
    if kind >= _FIRST_V2:
        at += u16(data, at)
    operation = (
        UPDATE
        if kind == _PARTIAL_UPDATE
        else kind - (_FIRST_V2 if kind >= _FIRST_V2 else _FIRST_V1)
    )
    stated, first = packed_integer(data, at, end)
    bitmap = (columns + 7) >> 3
    second = first + bitmap * (operation == UPDATE)
    if stated != columns or second + bitmap > end:
        raise Malformed("a rows event does not have the columns of its table map")
    silent = not u16(data, start + _ROW_FLAGS_AT) & (_NO_FOREIGN_KEY_CHECKS | _CASCADES_ARE_LOGGED)
    mark = operation | CASCADES * (silent and operation != INSERT)
    return _Event(
        operation, mark, kind == _PARTIAL_UPDATE, first, second,
        _count_bits(data, first, columns), _count_bits(data, second, columns), second + bitmap, end,
    )  # fmt: skip


@step
def _split_image(
    data: Bytes, at: int, event: _Event, second: bool, layout: Layout, images: Images, row: int
) -> tuple[int, int]:
    """Returns where the image ends, and PARTIAL if it is."""
    columns, end = len(layout.widths), event.end
    logged = event.second_columns if second else event.first_columns
    count = event.second_count if second else event.first_count
    diffs = 0
    if second and event.has_json_options:
        diffs, at = _json_diff_bits(data, at, end, layout)
    nulls = at
    at += (count + 7) >> 3
    if at > end:
        raise Malformed("a row is cut short")
    seen = 0
    for column in range(columns):
        size = ABSENT
        if count == columns or _bit(data, logged, column):
            size = NULL
            if not _bit(data, nulls, seen):
                size, at = _value(data, at, end, layout.widths[column])
            seen += 1
        images.starts[column, row], images.sizes[column, row] = at, size
        at += max(size, 0)
    any_diff = diffs != 0 and _mark_json_diffs(data, diffs, layout, images, row)
    return at, PARTIAL * (any_diff or count < columns)


@step
def _json_diff_bits(data: Bytes, at: int, end: int, layout: Layout) -> tuple[int, int]:
    """Where the bitmap over all JSON columns is, or 0, and where the image proper begins."""
    options, at = packed_integer(data, at, end)
    if not options & _PARTIAL_JSON_OPTION:
        return 0, at
    json_columns = 0
    for is_json in layout.is_json:
        json_columns += is_json
    return at, at + ((json_columns + 7) >> 3)


@step
def _mark_json_diffs(data: Bytes, bits: int, layout: Layout, images: Images, row: int) -> bool:
    seen, marked = 0, False
    for column in range(len(layout.widths)):
        if layout.is_json[column]:
            if _bit(data, bits, seen) and images.sizes[column, row] >= 0:
                images.sizes[column, row] = JSON_DIFF - images.sizes[column, row]
                marked = True
            seen += 1
    return marked


@step
def _moved(data: Bytes, layout: Layout, images: Images, row: int) -> bool:
    for column in layout.watched:
        size = images.sizes[column, row]
        if size != images.sizes[column, row + 1]:
            return True
        old, new = images.starts[column, row], images.starts[column, row + 1]
        for i in range(size):
            if u8(data, old + i) != u8(data, new + i):
                return True
    return False


@in_place
def split_result_rows(packets: Cells, widths: Int32s, images: Images) -> None:
    """A zero byte, a bitmap of NULLs that begins at its third bit, then the values."""
    data, starts, sizes = packets
    for row in range(len(starts)):
        nulls, end = starts[row] + 1, starts[row] + sizes[row]
        at = nulls + ((len(widths) + 9) >> 3)
        if at > end or u8(data, starts[row]):
            raise Malformed("a packet of a result is not a row")
        for column in range(len(widths)):
            size = NULL
            if not _bit(data, nulls, column + 2):
                size, at = _value(data, at, end, widths[column])
            images.starts[column, row], images.sizes[column, row] = at, size
            at += max(size, 0)
        if at != end:
            raise Malformed("a row of a result has bytes left over")


@step
def _value(data: Bytes, at: int, end: int, width: int) -> tuple[int, int]:
    """The size and the start of the value at `at`."""
    size = int(width)
    if width == PACKED_LENGTH:
        size, at = packed_integer(data, at, end)
    elif width < 0:
        if at - width > end:
            raise Malformed("a row is cut short")
        size = little_endian(data, at, -width)
        at -= width
    if not 0 <= size <= end - at:
        raise Malformed("a row is cut short")
    return size, at


@step
def _bit(data: Bytes, bitmap: int, index: int) -> int:
    return u8(data, bitmap + (index >> 3)) >> (index & 7) & 1


@step
def _count_bits(data: Bytes, bitmap: int, bits: int) -> int:
    count = 0
    for index in range(bits):
        count += _bit(data, bitmap, index)
    return count
