"""Verifies tables one by one: that each is there and live, then its columns, then its rows."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from binhouse.verify import differences
from binhouse.verify.comparison import Comparison
from binhouse.verify.lag import Lag, Writer
from binhouse.verify.layout import Layout
from binhouse.verify.mirror import Mirror
from binhouse.verify.pairing import Pairing, pair, view_of
from binhouse.verify.results import Difference, Fault, Result, Verdict
from binhouse.verify.tables import describe, list_tables
from binhouse.verify.workers import Effort, Workers
from changes.catalog import State
from changes.errors import Fatal
from changes.schema import Name
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Refused
from ingest.mysql.server import Server
from storage.holdings import Holdings

_TRIES = 4
_HOLDINGS_KEEP_SECONDS = 2
_VIEWS_FOLLOW_SECONDS = 1
"""Views are replaced just after the commit that calls for it."""


class _Standing(NamedTuple):
    """All that a verdict takes for granted."""

    pairing: Pairing | None
    view_types: dict[str, str]
    versions_types: dict[str, str]
    stored: str | None
    not_live: tuple[Verdict, str] | None


class Verifier:
    def __init__(self, server: Server, mirror: Mirror, workers: Workers, lag: Lag) -> None:
        self._server, self._mirror, self._workers, self._lag = server, mirror, workers, lag
        self._read_holdings()

    def names(self) -> list[Name]:
        """The tables that either side has."""
        self._lag.catch_up()
        self._read_holdings()
        database = self._server.database
        fold = str.lower if self._server.dialect.lower_case_names else str
        listed = {Name(database, fold(t)) for t in list_tables(self._server.connection, database)}
        return sorted(listed | self._holdings.shown.keys())

    def verify(self, name: Name) -> Result:
        self._workers.check()
        began_at = time.monotonic()
        if began_at > self._holdings_read_at + _HOLDINGS_KEEP_SECONDS:
            self._read_holdings()
        try:
            result = self._steady_result(name)
        except Refused as error:
            result = Result(name, Verdict.UNCHECKED, f"MySQL refused: {error}")
        result.behind, result.seconds = self._lag.gap, time.monotonic() - began_at
        return result

    def interrupt(self) -> None:
        """Make another thread's waits on MySQL fail now."""
        self._workers.interrupt()
        self._server.connection.interrupt()

    def _steady_result(self, name: Name) -> Result:
        """DDL and new copies change a table wholesale, so only a verdict between two counts."""
        standing = self._standing(name)
        for _ in range(_TRIES):
            try:
                result = self._result(name, standing)
            except (Fatal, Refused) as error:
                result = Result(name, Verdict.UNCHECKED, str(error))
            if result.verdict is Verdict.EQUAL:
                return result
            self._lag.catch_up()
            if self._lag.may_advance and not result.keys and not standing.not_live:
                self._lag.pause(_VIEWS_FOLLOW_SECONDS)
            self._read_holdings()
            before, standing = standing, self._standing(name)
            if standing == before:
                return result
        return Result(name, Verdict.UNCHECKED, "it was altered or copied each time it was read")

    def _standing(self, name: Name) -> _Standing:
        table = describe(self._server.connection, name)
        pairing = pair(table, self._mirror.site) if table else None
        views = [pairing.view, pairing.versions] if pairing else [view_of(name)]
        view_types, versions_types, *_ = *self._mirror.column_types(*views), {}
        shown = self._holdings.shown.get(name)
        stored = shown.stored if shown else None
        return _Standing(
            pairing, view_types, versions_types, stored, _not_live(self._holdings, name)
        )

    def _result(self, name: Name, standing: _Standing) -> Result:
        pairing, view_types = standing.pairing, standing.view_types
        if standing.not_live:
            return Result(name, *standing.not_live)
        if pairing is None and not standing.stored:  # It has just been dropped.
            return Result(name, Verdict.EQUAL, "neither side has it")
        if pairing is None or not view_types:
            found = [Difference(Fault.MISSING_TABLE if pairing else Fault.EXTRA_TABLE)]
        else:
            found = list(differences.in_columns(pairing, view_types))
        if found or pairing is None:
            return Result(name, Verdict.DIFFERENT, differences=found, complete=False)
        layout = Layout(pairing, standing.versions_types)
        return Comparison(layout, self._workers, self._mirror, self._lag).run()

    def _read_holdings(self) -> None:
        holdings = self._mirror.holdings()
        if holdings is None:
            raise Fatal("Nothing has been committed to the target yet. Run sync first.")
        self._holdings, self._holdings_read_at = holdings, time.monotonic()


@contextmanager
def open_verifier(
    source: str, mirror: Mirror, writer: Writer, effort: Effort, stopping: threading.Event
) -> Iterator[Verifier]:
    """Once `stopping` is set, its methods raise `Stopped`, and soon if it is also interrupted."""
    if not source.startswith("mysql://"):
        raise Fatal("verify needs MySQL itself as the source: mysql://user:password@host:port/db")
    address = parse_address(source)
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server(address)))
        server.check_database()
        workers = stack.enter_context(closing(Workers(address, effort, stopping)))
        try:
            yield Verifier(server, mirror, workers, Lag(server, mirror, writer, stopping))
        except Refused as error:
            raise Fatal(f"MySQL at {address} refused: {error}") from None


def _not_live(holdings: Holdings, name: Name) -> tuple[Verdict, str] | None:
    wait, followed = holdings.catalog.waiting.get(name), holdings.catalog.followed.get(name)
    if wait:
        return Verdict.HELD if wait.held else Verdict.COPYING, wait.reason
    if followed and followed.stored in holdings.held:
        return Verdict.HELD, holdings.held[followed.stored]
    shown = holdings.shown.get(name)
    if (followed and followed.state is State.COPYING) or (shown and shown.state is State.FROZEN):
        return Verdict.COPYING, "its copy is not complete"
    return None
