"""Which shard a row belongs to. Stored rows depend on this, so it must never change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray


def split(rows: pa.Table, key: Sequence[str], shards: int) -> list[pa.Table]:
    """The rows of each shard, in their order. The key's columns hold no NULL."""
    mixed = np.zeros(len(rows), np.uint64)
    for name in key:
        mixed = _mix(mixed ^ _numbers(rows[name].combine_chunks()))
    places = mixed % np.uint64(shards)
    return [rows.filter(pa.array(places == shard)) for shard in range(shards)]


def _numbers(values: pa.Array) -> NDArray[np.uint64]:
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.large_string()).cast(pa.large_binary())
    if pa.types.is_large_binary(values.type):
        return np.fromiter(map(xxhash.xxh3_64_intdigest, values.to_pylist()), np.uint64)
    if not pa.types.is_integer(values.type):
        values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    numbers: NDArray[np.uint64] = values.to_numpy().astype(np.uint64)
    return numbers


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's last step, so that keys with a pattern spread as evenly as any."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
