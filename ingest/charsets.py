"""Decoders from each of MySQL's character sets to UTF-8.

The tables are learned from the source. Python's codecs of the same names differ from MySQL's in
many codes, and a value has to read the same here as it does there.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ingest.kernels.core import NULL, Cells, Malformed, Strings
from ingest.kernels.text import gather
from ingest.kernels.transcode import Code, Flags, Units, code_table, from_table, from_units

Run = Callable[[str], Sequence[Sequence[Any]]]
Shape = Sequence[Iterable[int]]
"""Candidate codes of one length: the values to try for each of their bytes."""

_UNCONVERTED = frozenset({"binary", "utf8", "utf8mb3", "utf8mb4"})
_UNICODE = {
    "ucs2": Units(2, little_endian=False, pairs_surrogates=False),
    "utf16": Units(2, little_endian=False, pairs_surrogates=True),
    "utf16le": Units(2, little_endian=True, pairs_surrogates=True),
    "utf32": Units(4, little_endian=False, pairs_surrogates=False),
}
_LOSSLESS = _UNCONVERTED | {
    "cp850", "cp852", "cp866", "keybcs2", "koi8r", "koi8u", "latin1", "latin2", "latin5",
    "latin7", "macce", "macroman", "utf16", "utf16le",
}  # fmt: skip

_ONE_BYTE: Shape = [range(0x100)]
_TWO_BYTES: Shape = [range(0x81, 0xFF), range(0x40, 0xFF)]
_EUC_THREE_BYTES: Shape = [[0x8F], range(0xA1, 0xFF), range(0xA1, 0xFF)]
_GB_FOUR_BYTES: Shape = [range(0x81, 0x85), b"0123456789", range(0x81, 0xFF), b"0123456789"]
_SHAPES_BY_LONGEST_CODE = {
    1: [_ONE_BYTE],
    2: [_ONE_BYTE, _TWO_BYTES],
    3: [_ONE_BYTE, _TWO_BYTES, _EUC_THREE_BYTES],
    4: [_ONE_BYTE, _TWO_BYTES, _GB_FOUR_BYTES],
}
_KNOWN_WITH_LONG_CODES = frozenset({"eucjpms", "gb18030", "ujis"})
_ALL_ROWS = 1 << 20
"""An explicit LIMIT overrides the server's `sql_select_limit`."""


class Text(NamedTuple):
    utf8: Strings
    """What `CONVERT(x USING utf8mb4)` gives."""
    exact: Strings | None
    """The original bytes of the cells that `utf8` does not determine, and empty for the others.

    None if there is no such cell.
    """


Decoder = Callable[[Cells], Text]


def may_lose_bytes(name: str) -> bool:
    """Whether the decoder of this character set can ever return `exact`."""
    return name not in _LOSSLESS


class Charsets:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._decoders: dict[str, Decoder] = {}

    def decoder(self, name: str) -> Decoder:
        """May query the source. The decoder itself never does, and any thread may call it."""
        if name not in self._decoders:
            self._decoders[name] = self._new_decoder(name)
        return self._decoders[name]

    def _new_decoder(self, name: str) -> Decoder:
        if name in _UNCONVERTED:
            return lambda cells: Text(gather(cells), None)
        if name in _UNICODE:
            return partial(_decode, name, partial(from_units, units=_UNICODE[name]))
        table = code_table(list(_learn(self._run, name)))
        return partial(_decode, name, partial(from_table, table=table))


def _decode(name: str, convert: Callable[[Strings], tuple[Strings, Flags]], cells: Cells) -> Text:
    utf8, lossy = convert(gather(cells))
    if not lossy.any():
        return Text(utf8, None)
    if not may_lose_bytes(name):
        raise Malformed(f"a value is not valid {name}")
    return Text(utf8, gather(cells._replace(sizes=np.where(lossy, cells.sizes, NULL))))


def _learn(run: Run, name: str) -> Iterator[Code]:
    for shape in _SHAPES_BY_LONGEST_CODE[_longest_code(run, name)]:
        for original, utf8, back in run(_conversion_query(name, shape)):
            # sjis turns a backslash into a two-byte code on the way back. Letting ASCII stand
            # for itself is as unambiguous, and spares plain text a second copy.
            is_ascii = utf8.isascii() and (original == utf8 or not original.isascii())
            yield Code(original, utf8, original == (utf8 if is_ascii else back))


def _longest_code(run: Run, name: str) -> int:
    query = "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = '{}'"
    rows = run(query.format(name) + " LIMIT 1") if re.fullmatch(r"[a-z0-9]+", name) else []
    if not rows or (int(rows[0][0]) > 2 and name not in _KNOWN_WITH_LONG_CODES):
        raise Malformed(f"the character set {name!r} is unknown")
    return int(rows[0][0])


def _conversion_query(name: str, shape: Shape) -> str:
    """Each candidate that is one character, with its UTF-8 and what that converts back to.

    MySQL turns an ill-formed candidate into NULL or cuts it short, depending on `sql_mode`, and
    MariaDB puts `?` in its place.
    """
    tables = " CROSS JOIN ".join(
        f"({' UNION ALL '.join(f'SELECT {byte} AS byte' for byte in values)}) AS b{i}"
        for i, values in enumerate(shape)
    )
    code = f"CHAR({', '.join(f'b{i}.byte' for i in range(len(shape)))})"
    text = f"CONVERT({code} USING {name})"
    utf8 = f"CONVERT({text} USING utf8mb4)"
    return (
        f"SELECT {code}, CAST({utf8} AS BINARY), CAST(CONVERT({utf8} USING {name}) AS BINARY) "
        f"FROM {tables} WHERE CAST({text} AS BINARY) = {code} AND CHAR_LENGTH({utf8}) = 1 "
        f"LIMIT {_ALL_ROWS}"
    )
