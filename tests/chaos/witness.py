"""Reads all five views in one query, over and over, and checks each answer against MySQL's past."""

import threading
import time
from contextlib import closing
from pathlib import Path

from binhouse import query_socket
from binhouse.query import answer
from changes.errors import Fatal, Unavailable
from storage.server.address import parse
from storage.server.engine import Reader
from tests.chaos.workload import COPIED, LIVE, digest_query, digests
from tests.support.compare import json_rows

_READ_SECONDS = 0.15
"""What a read may take on an idle machine, and the pause between two."""
_MOST_SLOWNESS = 6


class WrongRead(AssertionError):
    pass


class Witness:
    def __init__(self, target, database, workload):
        self._target, self._sql = str(target), digest_query(database)
        self._workload, self._expected = workload, workload.expected
        self._done = threading.Event()
        self.seen = dict.fromkeys((*LIVE, *COPIED), -1)
        """The latest transaction that each view has shown."""
        self.reads = 0
        self.failure = None
        self.allows_errors = True
        """While the views are being made, or the disk fails. A wrong answer is never allowed."""

    def __enter__(self):
        self._thread = threading.Thread(target=self._keep_reading)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def query(self, sql):
        """Only while sync runs: a reader that opened the folder would be in its way."""
        if "://" not in self._target:
            pieces = query_socket.ask(Path(self._target), sql, "JSONCompactEachRow")
            return json_rows(b"".join(pieces))
        with closing(Reader(parse(self._target))) as reader:
            return json_rows(b"".join(answer(reader, sql, "JSONCompactEachRow")))

    def check(self, rows):
        """Live views show one transaction, the others one that is no later, and none goes back."""
        number, found = digests(rows)
        if number < self.seen["ledger"]:
            raise WrongRead(f"transaction {number} was read after {self.seen['ledger']}")
        for table, digest in found.items():
            earliest = number if table in LIVE else max(0, self.seen[table])
            fitting = (n for n in range(earliest, number + 1) if self._expected[n][table] == digest)
            if (match := next(fitting, None)) is None:
                others = [n for n, tables in [*self._expected.items()] if tables[table] == digest]
                raise WrongRead(
                    f"at transaction {number}, {table} reads {digest} and not"
                    f" {self._expected[number][table]}; MySQL had that at {others or 'none'}"
                )
            self.seen[table] = match
        self.reads += 1

    def _keep_reading(self):
        while not self._done.wait(_READ_SECONDS * self._workload.slowness):
            allowed, began = self.allows_errors, time.monotonic()
            try:
                self.check(self.query(self._sql))
                slowness = (time.monotonic() - began) / _READ_SECONDS
                self._workload.slowness = min(max(1, slowness), _MOST_SLOWNESS)
            except Unavailable:
                pass
            except Fatal as error:
                if not (allowed or self.allows_errors):
                    self.failure = WrongRead(f"a read failed at {time.strftime('%X')}: {error}")
                    return
            except Exception as error:
                self.failure = error
                return
