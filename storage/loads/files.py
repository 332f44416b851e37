"""A load's files, read in this process, so that neither sync nor a server need reach them."""

import json
import re
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import chdb
import pyarrow as pa

from changes.errors import Fatal
from changes.spelling import suggestion
from storage import sql
from storage.engine import failure
from storage.loads import conversion, csv_file
from storage.loads.conversion import Column
from storage.loads.csv_file import PLACE

_COMPRESSED = {".gz", ".bz2", ".zst", ".lz4", ".xz", ".br"}
_ALIASES = {
    "csvwithnames": "csv",
    "tabseparated": "tsv",
    "tabseparatedwithnames": "tsv",
    "tsvwithnames": "tsv",
    "json": "jsoneachrow",
    "jsonl": "jsoneachrow",
    "ndjson": "jsoneachrow",
}
_SETTINGS = {
    "input_format_skip_unknown_fields": 0,
    "input_format_tsv_use_best_effort_in_schema_inference": 0,
    "input_format_tsv_detect_header": 0,
    "input_format_tsv_crlf_end_of_line": 1,
    "input_format_tsv_skip_trailing_empty_lines": 1,
    "input_format_parquet_preserve_order": 1,
    "precise_float_parsing": 1,
    "max_threads": 1,  # Rows keep their order, by which errors name them.
    "max_query_size": 64 << 20,
    "max_ast_elements": 10_000_000,
    "max_expanded_ast_elements": 10_000_000,
}
_BAD_VALUE = "binhouse: a bad value"
_BLOCK_BYTES = 16 << 20


class Dialect(NamedTuple):
    format: str = ""
    """By default, what a file's name ends in."""
    delimiter: str = ","
    has_header: bool = True


class _Rows(NamedTuple):
    """A subquery with the columns PLACE, c0, c1 and so on."""

    source: str
    given: pa.Table | None = None


class File:
    def __init__(self, path: Path, dialect: Dialect, time_zone: str, stack: ExitStack) -> None:
        """Times that name no zone, for columns that name none, are in `time_zone`."""
        self.path, self._dialect = path, dialect
        suffixes = [s for s in path.suffixes if s.lower() not in _COMPRESSED]
        named = (dialect.format or "".join(suffixes[-1:]).lstrip(".")).lower()
        self._format = _ALIASES.get(named, named)
        self._is_text = self._format in ("csv", "tsv")
        self._engine: Any = stack.enter_context(closing(chdb.connect(":memory:")))
        self._engine.query(f"SET {sql.assignments(_SETTINGS | {'session_timezone': time_zone})}")
        readable = self._select("SELECT lower(name) FROM system.formats WHERE is_input")
        if [self._format] not in readable:
            raise Fatal(f"The format of {path} is not known. Name it, as in --format CSV.")
        # The engine would take * and { in a path for a pattern.
        self._link = Path(stack.enter_context(tempfile.TemporaryDirectory()), "file")
        if path.suffix.lower() in _COMPRESSED:
            self._link = self._link.with_suffix(path.suffix.lower())
        self._link.symlink_to(path.resolve())

    def own_columns(self) -> list[Column]:
        """Those of CSV and TSV are all text."""
        if self._format == "csv":
            line, names = next(self._records(), (1, []))
            self._check_header(line, [name.strip() for name in names])
            return [Column(name.strip(), "String") for name in names]
        return [Column(*row[:2]) for row in self._select(f"DESCRIBE {self._function([])}")]

    def evidence(self, columns: Sequence[Column]) -> Iterator[list[list[int]]]:
        """For each batch of a text file, and each column: see `conversion.evidence`."""
        names = [column.name for column in self.matched(columns)]
        listed = (", ".join(conversion.evidence(f"c{names.index(c.name)}")) for c in columns)
        query = f"SELECT {', '.join(f'CAST([{each}] AS Array(UInt32))' for each in listed)}"
        for rows in self._rows(self._read_as(self.matched(columns))):
            yield self._select(f"{query} FROM {rows.source}", rows.given)[0]

    @property
    def has_types(self) -> bool:
        return not self._is_text

    def matched(self, columns: Sequence[Column]) -> list[Column]:
        """Those of the table's columns that the file has, in the file's order."""
        if not self._dialect.has_header:
            return list(columns)
        known = {_folded(c.name): c for c in columns} | {c.name: c for c in columns}
        found, where = [], f"{self.path}{', line 1' * self._is_text}"
        for name, *_ in self.own_columns():
            column = known.get(name) or known.get(_folded(name))
            if column is None:
                hint = suggestion(name, [c.name for c in columns]) or self._is_text * (
                    " The first line must name the columns; if none does, add --no-header."
                )
                raise Fatal(f"{where}: the table takes no column {name!r:.100}.{hint}")
            if column in found:
                raise Fatal(f"{where}: it has the column {column.name} twice.")
            found.append(column)
        for column in columns:
            if column not in found and not column.may_be_missing:
                raise Fatal(f"{where}: it lacks the column {column.name}, which has no default.")
        return found

    def blocks(self, columns: Sequence[Column]) -> Iterator[bytes]:
        """RowBinary, in the `carrier` types of the `matched` columns."""
        own = self._read_as(columns)
        values, are_bad = zip(
            *(
                conversion.conversion(self._field(n), given.type, column, self._is_text)
                for n, (given, column) in enumerate(zip(own, columns, strict=True))
            ),
            strict=True,
        )
        check = f"NOT throwIf({' OR '.join(are_bad)}, {sql.text(_BAD_VALUE)})"
        for rows in self._rows(own):
            try:
                yield from self._stream(
                    f"SELECT {', '.join(values)} FROM {rows.source} WHERE {check}", rows.given
                )
            except Fatal as error:
                if _BAD_VALUE not in str(error):
                    raise
                raise self._first_bad_value(rows, columns, are_bad) from None

    def _records(self) -> Iterator[csv_file.Record]:
        """A header such as `id, name` says that a space follows each delimiter."""
        _, names = next(csv_file.records(self.path, self._dialect.delimiter), (1, []))
        spaced = self._dialect.has_header and {name[:1] for name in names[1:]} == {" "}
        return csv_file.records(self.path, self._dialect.delimiter, spaced)

    def _field(self, number: int) -> str:
        return f"nullIf(c{number}, '\\\\N')" if self._format == "csv" else f"c{number}"

    def _read_as(self, columns: Sequence[Column]) -> list[Column]:
        """Text is read as text, as a type that the engine infers could already have changed it."""
        own = self.own_columns() if self._dialect.has_header else list(columns)
        if not (self._is_text or self._format == "jsoneachrow"):
            return own
        return [
            Column(given.name, "Nullable(String)" if c.is_scalar or self._is_text else c.type)
            for given, c in zip(own, columns, strict=True)
        ]

    def _rows(self, own: Sequence[Column]) -> Iterator[_Rows]:
        if self._format == "csv":
            records = self._records()
            if self._dialect.has_header:
                next(records)
            for batch in csv_file.batches(self.path, records, len(own)):
                yield _Rows("Python(given)", batch)
        else:
            listed = ", ".join(sql.name(column.name) for column in own)
            first = 1 + (self._is_text and self._dialect.has_header)
            names = ", ".join([PLACE, *(f"c{n}" for n in range(len(own)))])
            numbered = f"SELECT rowNumberInAllBlocks() + {first}, {listed}"
            yield _Rows(f"({numbered} FROM {self._function(own)}) AS rows ({names})")

    def _function(self, own: Sequence[Column]) -> str:
        name = self._format + "withnames" * (self._format == "tsv" and self._dialect.has_header)
        structure = ", ".join(f"{sql.name(column.name)} {column.type}" for column in own)
        return f"file({', '.join(map(sql.text, (str(self._link), name, structure or 'auto')))})"

    def _check_header(self, line: int, names: list[str]) -> None:
        if not names:
            raise Fatal(f"{self.path} is empty.")
        if "" in names:
            raise Fatal(
                f"{self.path}, line {line}: column {names.index('') + 1} has no name."
                " The first line must name each column."
            )
        if len(names) == 1 and (other := re.search("[,;|\t]", names[0])):
            option = repr(other[0])
            raise Fatal(f"{self.path}, line {line}: it is one field. Add --delimiter {option}.")

    def _first_bad_value(
        self, rows: _Rows, columns: Sequence[Column], are_bad: Sequence[str]
    ) -> Fatal:
        texts = ", ".join(f"toValidUTF8(toString(c{n}))" for n in range(len(columns)))
        [[place, number, values]] = self._select(
            f"SELECT {PLACE}, indexOf([{', '.join(are_bad)}], 1) AS number, [{texts}]"
            f" FROM {rows.source} WHERE number > 0 ORDER BY {PLACE} LIMIT 1",
            rows.given,
        )
        column, value = columns[int(number) - 1], values[int(number) - 1]
        where = f"{self.path}, {'line' if self._is_text else 'row'} {place}"
        if not (value and value.strip()):
            return Fatal(f"{where}: {column.name} needs a value.")
        if "\N{REPLACEMENT CHARACTER}" in value:
            return Fatal(f"{where}: {column.name} is not UTF-8. Save the file as UTF-8.")
        return Fatal(
            f"{where}: {column.name} is {column.type}, which cannot hold {value!r:.100}."
            + conversion.form_of(column)
        )

    def _stream(self, query: str, given: pa.Table | None) -> Iterator[bytes]:
        with self._translated():
            if given is not None:
                yield self._engine.query(query, "RowBinary", tables={"given": given}).bytes()
                return
            gathered = bytearray()
            with self._engine.send_query(query, "RowBinary") as blocks:
                for block in blocks:
                    gathered += block.bytes()
                    if len(gathered) > _BLOCK_BYTES:
                        yield bytes(gathered)
                        gathered.clear()
            if gathered:
                yield bytes(gathered)

    def _select(self, query: str, given: pa.Table | None = None) -> list[list[Any]]:
        with self._translated():
            tables = None if given is None else {"given": given}
            answer = self._engine.query(query, "JSONCompactEachRow", tables=tables).bytes()
        return [json.loads(line) for line in answer.decode(errors="replace").split("\n") if line]

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            said = re.split(
                r":? \(in file/uri|: [wW]hile executing|\n: \n", str(failure(str(error)))
            )
            raise Fatal(f"Cannot read {self.path}: {said[0]:.600}") from None


def columns_for(files: Sequence[File]) -> list[Column]:
    """For a table that is yet to be made."""
    columns = files[0].own_columns()
    if files[0].has_types:
        return columns
    found = [[0] * len(conversion.evidence(""))] * len(columns)
    for file in files:
        for batch in file.evidence(columns):
            found = [list(map(max, *pair)) for pair in zip(found, batch, strict=True)]
    return [
        Column(column.name, conversion.guessed_type(each))
        for column, each in zip(columns, found, strict=True)
    ]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
