"""Compares the rows of one table, whose columns are known to match its view's."""

import time
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import NamedTuple

from binhouse.verify import differences
from binhouse.verify.lag import Lag
from binhouse.verify.layout import Key, Layout, State
from binhouse.verify.mirror import Mirror
from binhouse.verify.mysql_rows import MysqlRows
from binhouse.verify.ranges import Range, is_ordered_alike, ranges
from binhouse.verify.results import MOST_DIFFERENCES_SHOWN, MOST_DIFFERING_ROWS, Result, Verdict
from binhouse.verify.suspects import Trial
from binhouse.verify.tally import Tally
from binhouse.verify.view_rows import ViewRows
from binhouse.verify.workers import Workers

_SUSPECTS_AT_ONCE = 20_000
_CELLS_AT_ONCE = 300_000


class _Suspects(NamedTuple):
    checksums: list[int]
    """Of their keys."""
    in_mysql: list[Range]
    in_view: Range
    since: int
    """The target's version before either side was read."""


class Comparison:
    def __init__(self, layout: Layout, workers: Workers, mirror: Mirror, lag: Lag) -> None:
        self._layout, self._workers, self._lag = layout, workers, lag
        self._table = layout.pairing.table
        self._mysql, self._view = MysqlRows(layout), ViewRows(mirror, layout)
        # A companion that appears later only makes a suspect, and those are read in full.
        self._companions = self._view.uses_companions()
        self._row_counts: list[int] = []
        self._result = Result(self._table.name, Verdict.EQUAL, layout=layout)

    def run(self) -> Result:
        result, undecided = self._result, 0
        for batch in self._batches():
            undecided += self._try(batch)
            if not result.complete:
                break
        result.rows = sum(self._row_counts)
        if undecided:
            result.verdict, result.complete = Verdict.UNCHECKED, False
            result.note = (
                f"{undecided} rows change so fast that MySQL and the view were never read in the"
                " same state. Verify it again"
            )
        if result.differing_rows:
            result.verdict = Verdict.DIFFERENT
        if self._layout.keyless or not result.complete:
            result.keys = []
        return result

    def _batches(self) -> Iterator[list[_Suspects]]:
        """Suspects are tried many at a time, since each trial has to wait out the lag."""
        most = min(_SUSPECTS_AT_ONCE, _CELLS_AT_ONCE // len(self._layout.fields))
        batch: list[_Suspects] = []
        room = most
        for suspects in self._sweep():
            checksums = suspects.checksums
            while checksums:
                taken, checksums = checksums[:room], checksums[room:]
                if batch and batch[-1].in_view is suspects.in_view:
                    batch[-1].checksums.extend(taken)
                else:
                    batch.append(suspects._replace(checksums=taken))
                room -= len(taken)
                if not room:
                    yield batch
                    batch, room = [], most
        if batch:
            yield batch

    def _sweep(self) -> Iterator[_Suspects]:
        with self._workers.connection() as connection:
            parts = ranges(connection, self._table, self._workers.effort.range_rows)
            if is_ordered_alike(self._table):
                for found in self._workers.map(self._sweep_range, parts):
                    yield from found
                return
            with closing(Tally()) as tally:
                since, whole = self._lag.version(), Range()
                read = list(self._workers.map(lambda part: self._read_mysql(part, tally), parts))
                self._read_view(whole, tally)
                yield from (_Suspects(found, read, whole, since) for found in tally.suspects())

    def _sweep_range(self, part: Range) -> list[_Suspects]:
        self._workers.wait_for_turn()
        with closing(Tally()) as tally:
            since = self._lag.version()
            self._read_mysql(part, tally)
            self._read_view(part, tally)
            return [_Suspects(found, [part], part, since) for found in tally.suspects()]

    def _read_mysql(self, part: Range, tally: Tally) -> Range:
        self._workers.wait_for_turn()
        rows, began_at = 0, time.monotonic()
        with self._workers.connection() as connection:
            for fingerprints in self._mysql.fingerprints(connection, part):
                tally.mysql.add(fingerprints)
                rows += len(fingerprints)
        self._workers.charge(rows, began_at)
        self._row_counts.append(rows)
        return part

    def _read_view(self, part: Range, tally: Tally) -> None:
        with closing(self._view.fingerprints(part, self._companions)) as pieces:
            for fingerprints, counts in pieces:
                self._workers.check()
                tally.view.add(fingerprints[counts > 0])
                tally.mysql.add(fingerprints[counts < 0])

    def _try(self, batch: list[_Suspects]) -> int:
        """Returns how many stay undecided."""
        self._lag.catch_up()
        keys = set().union(*map(self._keys, batch))
        parts = [part for suspects in batch for part in suspects.in_mysql]

        def read_mysql(wanted: Collection[Key]) -> dict[Key, State]:
            with self._workers.connection() as connection:
                return self._mysql.states(connection, wanted, parts)

        small = self._layout.keyless and sum(self._row_counts) <= _SUSPECTS_AT_ONCE
        trial = Trial(
            keys,
            read_mysql,
            lambda key: small or self._mysql.is_indexed(key),
            self._view,
            self._lag,
        )
        result = self._result
        for finding in trial.findings():
            if result.differing_rows == MOST_DIFFERING_ROWS:
                result.complete = False
                return 0
            result.differing_rows += 1
            result.keys.append(finding.key)
            result.behind = result.behind or self._lag.gap
            if len(result.differences) < MOST_DIFFERENCES_SHOWN:
                result.differences += differences.in_row(self._layout, finding)
        return len(trial.undecided)

    def _keys(self, suspects: _Suspects) -> set[Key]:
        """Under load most were written meanwhile, so the target knows them, and MySQL is spared."""
        keys = self._view.keys_written(suspects.in_view, suspects.checksums, suspects.since)
        if rest := set(suspects.checksums) - {key.checksum for key in keys}:

            def search(part: Range) -> set[Key]:
                self._workers.wait_for_turn()
                self._workers.charge(self._workers.effort.range_rows, time.monotonic())
                with self._workers.connection() as connection:
                    return self._mysql.keys(connection, part, rest)

            keys.update(*self._workers.map(search, suspects.in_mysql))
            keys |= self._view.keys(suspects.in_view, rest)
        return keys
