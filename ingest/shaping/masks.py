"""A masked value is the HMAC-SHA256 of its text, in hex. NULL stays NULL."""

import hashlib
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from changes.arrow import constant_value, plain_array
from changes.errors import TableFault
from changes.schema import Column, Constant, Kind

_BLOCK = 64
_MASKABLE = (
    Kind.TEXT, Kind.BYTES, Kind.ENUM, Kind.SET, Kind.JSON, Kind.IDENTIFIER, Kind.INTEGER,
    Kind.DECIMAL, Kind.DATE,
)  # fmt: skip


def pads(key: bytes) -> tuple[bytes, bytes]:
    """The inner and the outer one of RFC 2104."""
    block = (hashlib.sha256(key).digest() if len(key) > _BLOCK else key).ljust(_BLOCK, b"\0")
    return bytes(byte ^ 0x36 for byte in block), bytes(byte ^ 0x5C for byte in block)


def check_maskable(column: Column) -> None:
    if column.kind not in _MASKABLE:
        raise TableFault(
            f"{column.name} is a {column.data_type}, which cannot be masked. Exclude it"
        )


class Masks:
    def __init__(self, key: bytes) -> None:
        # Copying a state that has taken in its pad is three times as quick as hmac.digest.
        self._inner, self._outer = map(hashlib.sha256, pads(key))

    @property
    def id(self) -> str:
        return self._mask(b"binhouse")[:8].decode()

    def column(self, column: Column) -> Column:
        hashed = Column(
            column.name, column.stored, "char", column.nullable, length=64, collation="utf8mb4_bin"
        )
        return replace(
            hashed,
            generated=column.generated,
            default=self._constant(column, column.default),
            backfill=self._constant(column, column.backfill),
        )

    def values(self, column: Column, values: pa.ChunkedArray, exact: pa.Array | None) -> pa.Array:
        texts = _texts(column, values)
        if exact is not None and column.kind is Kind.DATE:
            texts = pc.if_else(pc.equal(exact, b""), texts, exact)
        encoded = pc.dictionary_encode(texts).combine_chunks()
        masks = pa.array(map(self._mask, encoded.dictionary.to_pylist()), pa.large_binary())
        return masks.take(encoded.indices)

    def _mask(self, text: bytes) -> bytes:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(text)
        outer.update(inner.digest())
        return outer.hexdigest().encode()

    def _constant(self, column: Column, constant: Constant | None) -> Constant | None:
        if constant is None:
            return None
        value = plain_array([constant_value(column, constant)], column.arrow_type)
        exact = pa.array([constant.exact], pa.large_binary())
        return Constant(self.values(column, pa.chunked_array([value]), exact)[0].as_py())


def _texts(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """As MySQL prints them."""
    if column.kind is Kind.DECIMAL:
        texts = [None if v is None else format(v, "f") for v in values.to_pylist()]
        return pa.chunked_array([pa.array(texts, pa.large_binary())])
    if column.kind in (Kind.INTEGER, Kind.DATE):
        return values.cast(pa.large_string()).cast(pa.large_binary())
    return values
