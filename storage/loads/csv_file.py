"""Reads CSV as text. ClickHouse's own reader lets an open quote swallow the rest of the file."""

import csv
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from changes.errors import Fatal

PLACE = "place"
"""Beside the fields, which are c0, c1 and so on: each row's line."""

_BATCH_FIELDS, _BATCH_CHARACTERS = 500_000, 16 << 20

Record = tuple[int, list[str]]


def records(path: Path, delimiter: str, spaced: bool = False) -> Iterator[Record]:
    """Each with the line on which it begins. Those with no text are left out, but for a lone "".

    If `spaced`, the spaces before a field are no part of it.
    """
    csv.field_size_limit(sys.maxsize)
    line, is_wide = 1, False
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", newline="") as text:
            reader = csv.reader(text, delimiter=delimiter, skipinitialspace=spaced, strict=True)
            for fields in reader:
                if "".join(fields).strip() or (len(fields) == 1 and not is_wide):
                    is_wide = is_wide or len(fields) > 1
                    yield line, fields
                line = reader.line_num + 1
    except csv.Error as error:
        raise Fatal(
            f"{path}, line {line}: {error}. Close each quote, and double those within a field."
        ) from None
    except UnicodeDecodeError as error:
        line = reader.line_num + 1 + error.object[: error.start].count(b"\n")
        raise Fatal(f"{path} is not UTF-8 at line {line}. Save it as UTF-8.") from None
    except OSError as error:
        raise Fatal(f"Cannot read {path}: {error}.") from None


def batches(path: Path, rows: Iterator[Record], width: int) -> Iterator[pa.Table]:
    lines, batch, size = [], [], 0
    for line, fields in rows:
        if len(fields) != width:
            raise Fatal(
                f"{path}, line {line}: it has {len(fields)} fields, and should have {width}."
                " Quote each field that has the delimiter in it, and remove titles and totals."
            )
        lines.append(line)
        batch.append(fields)
        size += sum(map(len, fields))
        if size > _BATCH_CHARACTERS or len(batch) * width > _BATCH_FIELDS:
            yield _table(lines, batch)
            lines, batch, size = [], [], 0
    if batch:
        yield _table(lines, batch)


def _table(lines: list[int], batch: list[list[str]]) -> pa.Table:
    columns = enumerate(zip(*batch, strict=True))
    return pa.table({PLACE: lines} | {f"c{n}": pa.array(c, pa.large_string()) for n, c in columns})
