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


class Tally:
    """Any thread may add to it. What does not fit in memory goes to temporary files."""

    def __init__(self) -> None:
        self._files = ExitStack()
        self.mysql, self.view = _Pile(self._files), _Pile(self._files)

    def close(self) -> None:
        self._files.close()

    def suspects(self) -> Iterator[list[int]]:
        """The checksums of the keys whose fingerprints do not pair off, each once."""
        sliced = self.mysql.is_spilled or self.view.is_spilled
        for ours, theirs in zip(self.mysql.sorted(sliced), self.view.sorted(sliced), strict=True):
            if not np.array_equal(ours, theirs):
                unpaired = np.concatenate([_surplus(ours, theirs), _surplus(theirs, ours)])
                yield np.unique(unpaired >> np.uint64(32)).tolist()


class _Pile:
    def __init__(self, files: ExitStack) -> None:
        self._files, self._lock = files, threading.Lock()
        self._recent: list[Fingerprints] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._runs: list[NDArray[np.int64]] = []
        """For each sorted run in the file, where each of its slices begins, and where it ends."""

    @property
    def is_spilled(self) -> bool:
        return bool(self._runs)

    def add(self, fingerprints: Fingerprints) -> None:
        with self._lock:
            self._recent.append(fingerprints)
            self._size += len(fingerprints)
            if self._size > MOST_IN_MEMORY:
                self._spill()

    def sorted(self, in_slices: bool) -> Iterator[Fingerprints]:
        if not in_slices:
            yield _sorted(self._recent)
            return
        file = self._spill()
        for starts, ends in pairwise(np.array(self._runs).T):
            parts = []
            for start, end in zip(starts, ends, strict=True):
                file.seek(start)
                parts.append(np.frombuffer(file.read(end - start), np.uint64))
            yield _sorted(parts)

    def _spill(self) -> IO[bytes]:
        self._file = self._file or self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        run = _sorted(self._recent)
        cuts = np.append(run.searchsorted(_SLICE_STARTS), len(run))
        self._runs.append(self._file.tell() + cuts * run.itemsize)
        self._file.write(run.data)
        self._recent, self._size = [], 0
        return self._file


def _sorted(parts: list[Fingerprints]) -> Fingerprints:
    return np.sort(np.concatenate([np.empty(0, np.uint64), *parts]))


def _surplus(ours: Fingerprints, theirs: Fingerprints) -> Fingerprints:
    """Of two sorted arrays. The nth of some equal values needs an nth as its partner."""
    if not len(theirs):
        return ours
    nth = np.arange(len(ours)) - ours.searchsorted(ours)
    partners = theirs.searchsorted(ours) + nth
    surplus: Fingerprints = ours[
        (partners >= len(theirs)) | (theirs.take(partners, mode="clip") != ours)
    ]
    return surplus
