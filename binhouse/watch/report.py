"""The state of a mirror at one moment. As JSON, it is what `binhouse status --json` prints."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from binhouse.standing import Standing
from changes import catalog
from changes.messages import Commit
from changes.schema import Name

_QUOTES_ROWS = "ClickHouse rejects its rows"


class TableState(StrEnum):
    LIVE = "live"
    COPYING = "copying"
    """For the first time: there is no view yet."""
    RECOPYING = "recopying"
    HELD = "held"


@dataclass
class TableReport:
    database: str
    table: str
    view: str
    state: TableState
    reason: str = ""
    as_of: float | None = None
    """The moment at which readers see it, in seconds since 1970. None if they do not."""
    lag_seconds: float | None = None
    copied_rows: int | None = None
    estimated_rows: int | None = None
    stored_rows: int | None = None
    """With the versions that no merge has removed yet."""
    parts: int | None = None
    disk_bytes: int | None = None
    rows: dict[str, int] = field(default_factory=dict)
    """By operation, since this sync started."""
    inexact_values: int = 0
    verified: dict[str, Any] | None = None


@dataclass
class Failure:
    at: float
    side: str
    message: str
    ongoing: bool = True


@dataclass
class Report:
    at: float
    running: bool | None
    """Whether a sync is. None if that cannot be told."""
    lag_seconds: float | None = None
    stages: dict[str, float] = field(default_factory=dict)
    not_ready: str = ""
    """Why; empty if it is ready."""
    role: str = ""
    version: int | None = None
    position: str = ""
    tables: list[TableReport] = field(default_factory=list)
    last_error: Failure | None = None
    retries: dict[str, int] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    """Those that are known, under their names as metrics."""

    def as_json(self, indent: int | None = None) -> str:
        return json.dumps(self, default=vars, indent=indent)

    @staticmethod
    def from_json(text: str | bytes) -> "Report":
        plain = json.loads(text)
        tables = [TableReport(**t | {"state": TableState(t["state"])}) for t in plain["tables"]]
        error = plain["last_error"] and Failure(**plain["last_error"])
        return Report(**plain | {"tables": tables, "last_error": error})


Sizes = Mapping[str, tuple[int, int, int]]
"""Rows, parts and bytes, by stored name."""


def summary_of(commit: Commit, now: float, lag: float) -> Report:
    position = ":".join(map(str, commit.checkpoint.get("position", ())))
    return Report(now, None, lag, version=commit.version, position=position)


def report_of(standing: Standing, now: float, lag: float, skew: float, sizes: Sizes) -> Report:
    """All that follows from a commit and its catalog."""
    report = summary_of(standing.commit, now, lag)
    for name in standing.names():
        table = _table(standing, name, sizes)
        if table.state is TableState.LIVE:
            table.as_of = now - lag
        elif shown := standing.holdings.shown.get(name):
            table.as_of = shown.since + skew
        if table.as_of is not None:
            table.lag_seconds = max(0.0, now - table.as_of)
        report.tables.append(table)
    return report


def _table(standing: Standing, name: Name, sizes: Sizes) -> TableReport:
    holdings = standing.holdings
    shown, followed = holdings.shown.get(name), holdings.catalog.followed.get(name)
    reason = standing.why_behind(name)
    if standing.is_held(name) or (followed and followed.stored in holdings.held):
        state = TableState.HELD
    elif followed and followed.state is catalog.State.LIVE:
        state = TableState.LIVE
    else:
        state = TableState.RECOPYING if shown else TableState.COPYING
    known = shown or followed
    table = TableReport(*name, str(known.view if known else name), state, without_values(reason))
    if followed and followed.stored in standing.commit.copied:
        table.copied_rows, table.estimated_rows = standing.commit.copied[followed.stored]
    if known and known.stored in sizes:
        table.stored_rows, table.parts, table.disk_bytes = sizes[known.stored]
    return table


def without_values(reason: str) -> str:
    """More people may read a report than the tables."""
    before, found, _ = reason.partition(_QUOTES_ROWS)
    return f"{before}{found}; the log says why" if found else reason
