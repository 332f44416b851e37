"""Verifies tables one by one: that each is there and live, then its columns, then its rows."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from binhouse.verify import differences
from binhouse.verify.comparison import Comparison
from binhouse.verify.lag import Lag, Writer
from binhouse.verify.layout import Layout
from binhouse.verify.mirror import Mirror
from binhouse.verify.pairing import NoMaskKey, Pairing, pair, shown_tables
from binhouse.verify.results import Difference, Fault, Result, Verdict
from binhouse.verify.tables import describe
from binhouse.verify.workers import Effort, Workers
from changes.errors import Fatal
from changes.schema import Kind, Name
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Refused
from ingest.mysql.server import Server
from ingest.shaping.listing import table_names
from ingest.shaping.rules import Rules

_TRIES = 4
_STANDING_KEEPS_SECONDS = 2
_VIEWS_FOLLOW_SECONDS = 1
"""Views are replaced just after the commit that calls for it."""


class _Premises(NamedTuple):
    """All that a verdict takes for granted."""

    pairing: Pairing | None
    view_types: dict[str, str]
    versions_types: dict[str, str]
    stored: str | None
    not_live: tuple[Verdict, str] | None


class Verifier:
    def __init__(
        self, server: Server, mirror: Mirror, workers: Workers, lag: Lag, rules: Rules
    ) -> None:
        self._server, self._mirror, self._workers, self._lag = server, mirror, workers, lag
        self._rules = replace(rules, database=server.database)
        self._read_standing()

    def names(self) -> list[Name]:
        """The tables that either side has."""
        self._lag.catch_up()
        self._read_standing()
        if self._standing.holdings.catalog.config and not self._rules.fingerprint:
            return self._standing.names()  # Any other may have been left out on purpose.
        listed = filter(self._rules.mirrors, table_names(self._server, self._rules))
        return sorted({*listed, *self._standing.names()})

    def verify(self, name: Name) -> Result:
        self._workers.check()
        began_at = time.monotonic()
        if began_at > self._standing_read_at + _STANDING_KEEPS_SECONDS:
            self._read_standing()
        try:
            result = self._steady_result(name)
        except Refused as error:
            result = Result(name, Verdict.UNCHECKED, f"MySQL refused: {error}")
        except NoMaskKey as error:
            result = Result(name, Verdict.UNCHECKED, str(error))
        result.behind = result.behind or self._lag.gap
        result.seconds = time.monotonic() - began_at
        return result

    def interrupt(self) -> None:
        """Make another thread's waits on MySQL fail now."""
        self._workers.interrupt()
        self._server.connection.interrupt()

    def _steady_result(self, name: Name) -> Result:
        """DDL and new copies change a table wholesale, so only a verdict between two counts."""
        premises = self._premises(name)
        for _ in range(_TRIES):
            try:
                result = self._result(name, premises)
            except (Fatal, Refused) as error:
                result = Result(name, Verdict.UNCHECKED, str(error))
            if result.verdict is Verdict.EQUAL:
                return result
            self._lag.catch_up()
            if self._lag.may_advance and not result.differing_rows and not premises.not_live:
                self._lag.pause(_VIEWS_FOLLOW_SECONDS)
            self._read_standing()
            before, premises = premises, self._premises(name)
            if premises == before:
                return result
        return Result(name, Verdict.UNCHECKED, "it was altered or copied each time it was read")

    def _premises(self, name: Name) -> _Premises:
        table = describe(self._server.connection, name)
        site, shown, key = self._mirror.site, self._shown.get(name), self._rules.mask_key
        pairing = pair(table, site, shown, key) if table else None
        views = [pairing.view, pairing.versions] if pairing else [shown.view if shown else name]
        view_types, versions_types, *_ = *self._mirror.column_types(*views), {}
        if pairing and _shows_times_as_seconds(pairing, view_types):
            pairing = pair(pairing.table, replace(site, has_time=False), shown, key)
        stored = shown.table.stored if shown else None
        why = self._standing.why_behind(name)
        verdict = Verdict.HELD if self._standing.is_held(name) else Verdict.COPYING
        not_live = (verdict, why) if why else None
        return _Premises(pairing, view_types, versions_types, stored, not_live)

    def _result(self, name: Name, premises: _Premises) -> Result:
        pairing, view_types = premises.pairing, premises.view_types
        if premises.not_live:
            return Result(name, *premises.not_live)
        if pairing is None and not premises.stored:  # It has just been dropped.
            return Result(name, Verdict.EQUAL, "neither side has it")
        if pairing is None or not view_types:
            found = [Difference(Fault.MISSING_TABLE if pairing else Fault.EXTRA_TABLE)]
        else:
            found = list(differences.in_columns(pairing, view_types))
        if found or pairing is None:
            return Result(name, Verdict.DIFFERENT, differences=found, complete=False)
        layout = Layout(pairing, premises.versions_types)
        return Comparison(layout, self._workers, self._mirror, self._lag).run()

    def _read_standing(self) -> None:
        self._standing, self._standing_read_at = self._mirror.standing(), time.monotonic()
        self._shown = shown_tables(self._standing.holdings, self._mirror.site)


@contextmanager
def open_verifier(
    source: str,
    mirror: Mirror,
    writer: Writer,
    effort: Effort,
    stopping: threading.Event,
    rules: Rules | None = None,
) -> Iterator[Verifier]:
    """Once `stopping` is set, its methods raise `Stopped`, and soon if it is also interrupted."""
    if not source.startswith("mysql://"):
        raise Fatal("verify needs MySQL itself as the source: mysql://user:password@host:port/db")
    address = parse_address(source)
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server(address)))
        server.check_database()
        workers = stack.enter_context(closing(Workers(server.address, effort, stopping)))
        try:
            yield Verifier(
                server, mirror, workers, Lag(server, mirror, writer, stopping), rules or Rules()
            )
        except Refused as error:
            raise Fatal(f"MySQL at {address} refused: {error}") from None


def _shows_times_as_seconds(pairing: Pairing, view_types: dict[str, str]) -> bool:
    """As on a server that has no Time64."""
    times = (paired for paired in pairing.columns if paired.column.kind is Kind.TIME)
    return any("Decimal" in view_types.get(paired.name, "") for paired in times)
