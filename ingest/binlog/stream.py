"""The binlog as stretches of committed changes: dump, then transactions, then XA."""

from collections.abc import Iterator
from contextlib import closing

from changes.errors import Unavailable
from ingest.binlog.dump import Dump
from ingest.binlog.events import Events
from ingest.binlog.gtids import Gtids
from ingest.binlog.position import LAST_START, Position
from ingest.binlog.transactions import Transactions
from ingest.binlog.xa import XaTransactions
from ingest.kernels.events import Role
from ingest.mysql.server import Server


class Stream:
    def __init__(
        self, server: Server, start: Position | Gtids, prepared: dict[str, Position]
    ) -> None:
        self._server = server
        self.dump = Dump(server.address, start)
        self._transactions = Transactions()
        at = start if isinstance(start, Position) else None
        self.xa = XaTransactions(prepared, at, self._reread)

    def close(self) -> None:
        self.dump.close()

    def read(self, wait: float) -> Iterator[Events]:
        """Each stretch either ends with the end of a transaction, or is a piece of a large one."""
        for received in self.dump.read(wait):
            for stretch in self._transactions.regroup(received):
                yield from filter(len, self.xa.reorder(stretch))

    def _reread(self, start: Position) -> Iterator[Events]:
        if start.offset > LAST_START or start.file not in self._server.binlog_files():
            return
        transactions = Transactions()
        with closing(Dump(self._server.address, start)) as dump:
            while not dump.idle:
                for received in dump.read(1):
                    for stretch in transactions.regroup(received):
                        if prepares := stretch.where(Role.XA_PREPARE):
                            yield stretch[: prepares[0]]
                            return
                        yield stretch
        raise Unavailable(f"The XA transaction at {start} is no longer in the binlog")
