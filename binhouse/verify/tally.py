"""Finds the rows that one side has more often than the other, from their fingerprints.

A fingerprint is the checksum of a row's key in its upper half, and of its other values in the
lower. They are matched one by one and never added up, so differences cannot cancel.
"""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import IO

import numpy as np
from numpy.typing import NDArray

Fingerprints = NDArray[np.uint64]

MOST_IN_MEMORY = 1 << 21

_SLICE_BITS = 10
_SLICE_STARTS = np.arange(1 << _SLICE_BITS, dtype=np.uint64) << np.uint64(64 - _SLICE_BITS)
_COUNTED = np.dtype([("fingerprint", np.uint64), ("count", np.int32)])


class Tally:
    """Any thread may add to it. What does not fit in memory goes to a temporary file."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: list[NDArray[np.void]] = []
        self._size = 0
        self._files = ExitStack()
        self._file: IO[bytes] | None = None
        self._runs: list[NDArray[np.int64]] = []
        """For each sorted run in the file, where each of its slices begins, and where it ends."""

    def close(self) -> None:
        self._files.close()

    def add(self, fingerprints: Fingerprints, counts: int | NDArray[np.int8]) -> None:
        counted = np.empty(len(fingerprints), _COUNTED)
        counted["fingerprint"], counted["count"] = fingerprints, counts
        with self._lock:
            self._recent.append(counted)
            self._size += len(counted)
            if self._size > MOST_IN_MEMORY:
                self._spill()

    def suspects(self) -> Iterator[list[int]]:
        """The checksums of the keys whose counts do not come to zero, each once."""
        for counted in self._slices() if self._file else [_net(self._recent)]:
            yield np.unique(counted["fingerprint"] >> np.uint64(32)).tolist()

    def _spill(self) -> IO[bytes]:
        self._file = self._file or self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        run = _net(self._recent)
        cuts = np.append(run["fingerprint"].searchsorted(_SLICE_STARTS), len(run))
        self._runs.append(self._file.tell() + cuts * _COUNTED.itemsize)
        self._file.write(run.tobytes())
        self._recent, self._size = [], 0
        return self._file

    def _slices(self) -> Iterator[NDArray[np.void]]:
        file = self._spill()
        for starts, ends in pairwise(np.array(self._runs).T):
            parts = []
            for start, end in zip(starts, ends, strict=True):
                file.seek(start)
                parts.append(np.frombuffer(file.read(end - start), _COUNTED))
            yield _net(parts)


def _net(parts: list[NDArray[np.void]]) -> NDArray[np.void]:
    """Sorted, with each fingerprint once, and without those whose counts come to zero."""
    fingerprints = np.concatenate([np.empty(0, np.uint64), *(p["fingerprint"] for p in parts)])
    if not len(fingerprints):
        return np.empty(0, _COUNTED)
    order = fingerprints.argsort()
    fingerprints = fingerprints[order]
    firsts = np.flatnonzero(np.append(True, fingerprints[1:] != fingerprints[:-1]))
    sums = np.add.reduceat(np.concatenate([part["count"] for part in parts])[order], firsts)
    net = np.empty(np.count_nonzero(sums), _COUNTED)
    net["fingerprint"], net["count"] = fingerprints[firsts[sums != 0]], sums[sums != 0]
    return net
