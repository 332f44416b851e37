"""`binhouse status`: a `Report` of any target, whether or not a sync is running."""

import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from binhouse import query_socket
from binhouse.logs import printable
from binhouse.query import open_reader, site_of
from binhouse.standing import Standing, as_engine, read_standing
from binhouse.watch.posted import posted
from binhouse.watch.report import Report, TableReport, TableState, report_of
from binhouse.watch.surveys import last_in_topic, read_sizes
from changes.errors import Fatal, Unavailable
from storage.engine import Engine, rows
from storage.holdings import Holdings

_SILENT_SECONDS = 10
_STYLES = {TableState.LIVE: "green", TableState.HELD: "red"}


def run_status(target: str, as_json: bool) -> None:
    report = read_report(target)
    if as_json:
        print(report.as_json(indent=2))
    else:
        _show(report)


def read_report(target: str) -> Report:
    if target.startswith("http://"):
        return _of_port(target)
    if target.startswith("kafka://"):
        return _of_topic(target)
    last = None if "://" in target else posted(Path(target))
    if last and last.running and query_socket.is_served(Path(target)):
        return _aged(last)
    with open_reader(target) as read:
        site = site_of(target)
        standing, engine = read_standing(read, site), as_engine(read, site)
        now = time.time()
        lag = now - standing.commit.as_of
        if last and last.lag_seconds is not None and (last.version or 0) >= standing.commit.version:
            lag = now - last.at + last.lag_seconds  # The store does not write an idle commit.
        report = report_of(standing, now, max(0.0, lag), 0, read_sizes(engine))
        report.running = _has_writer(engine) if "://" in target else False
    report.last_error = last.last_error if last else None
    report.not_ready = "" if report.running else "sync is not running"
    return report


def _aged(report: Report) -> Report:
    """A sync that is frozen posts no more, and its lag must go on growing."""
    age = max(0.0, time.time() - report.at)
    for table in report.tables:
        if table.lag_seconds is not None:
            table.lag_seconds += age
    if age > _SILENT_SECONDS:
        report = replace(report, not_ready=f"sync has been silent for {_duration(age)}", stages={})
    return replace(report, at=report.at + age, lag_seconds=(report.lag_seconds or 0) + age)


def _of_port(url: str) -> Report:
    try:
        opener = build_opener(ProxyHandler({}))
        with opener.open(f"{url.rstrip('/')}/status.json", timeout=_SILENT_SECONDS) as answer:
            return Report.from_json(answer.read())
    except Exception:  # Its words may quote the address, and so a password.
        raise Unavailable(
            "No status came from that address. Give the http://host:port of a running"
            " sync --listen, or a ClickHouse server as clickhouse://host:port."
        ) from None


def _of_topic(url: str) -> Report:
    if (last := last_in_topic(url)) is None:
        raise Fatal("The topic has no commit yet. Run: binhouse sync mysql://… kafka://…")
    now, commit = time.time(), last.commit
    standing = Standing(commit, Holdings(last.catalog))
    report = report_of(standing, now, max(0.0, now - commit.as_of), 0, {})
    report.role, report.running = "capture", now < commit.sent + _SILENT_SECONDS
    report.not_ready = "" if report.running else "capture is not writing to the topic"
    return report


def _has_writer(engine: Engine) -> bool:
    """By its heartbeat, on the server's clock. A folder that a server now serves has none."""
    from storage.server.survey import WRITER

    book = engine.site.book(WRITER)
    if (1,) not in rows(engine, f"EXISTS TABLE {book}"):
        return False
    fence = f"startsWith(name, '{engine.site.books}_writer_')"
    return (1,) in rows(
        engine,
        f"SELECT max(at) > now64(3) - {_SILENT_SECONDS}"
        f" AND (SELECT count() FROM system.databases WHERE {fence}) > 0 FROM {book}",
    )


def _show(report: Report) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # So that a line for grep stays one line.

    def say(line: str, style: str | None = None) -> None:
        console.print(printable(line), style=style, soft_wrap=True)

    stages = ", ".join(f"{stage} {_duration(lag)}" for stage, lag in report.stages.items())
    who = "capture" if report.role == "capture" else "sync"
    say(
        f"{who} is {'running' if report.running else 'not running'};"
        f" lag {_duration(report.lag_seconds)}{f' ({stages})' * bool(stages)}"
        + f"; at {report.position}"
        * bool(report.position),
        "yellow" if report.not_ready else "green",
    )
    if report.running and report.not_ready:
        say(f"not ready: {report.not_ready}", "yellow")
    if error := report.last_error:
        since = "" if error.ongoing else ", since overcome"
        say(f"last error ({_moment(error.at)}{since}): {error.message}", "red" * error.ongoing)
    if report.tables:
        console.print()
        console.print(_table(report.tables))
    for table in report.tables:
        if table.state in (TableState.HELD, TableState.RECOPYING):
            state = "held" if table.state is TableState.HELD else "being copied again"
            seen = f"Readers see it as of {_moment(table.as_of)}." if table.as_of else ""
            console.print()
            say(f"{table.database}.{table.table} is {state}: {table.reason}", "yellow")
            say(f"  {seen or 'It has no view yet.'}")


def _table(tables: list[TableReport]) -> Table:
    numbers = (Column(title, justify="right") for title in ("LAG", "STORED ROWS", "SIZE"))
    shown = Table(Column("TABLE", overflow="fold"), "STATE", *numbers, box=None, pad_edge=False)
    for table in tables:
        name, state = f"{table.database}.{table.table}", str(table.state)
        if table.copied_rows is not None:
            total = max(table.copied_rows, table.estimated_rows or 0)
            state += f" {table.copied_rows:,} of about {total:,}"
        if table.verified and table.verified["verdict"] == "different":
            state += ", differs from MySQL"
        shown.add_row(
            Text(printable(name if name == table.view else f"{name} (as {table.view})")),
            Text(state, _STYLES.get(table.state, "yellow")),
            _duration(table.lag_seconds),
            "-" if table.stored_rows is None else f"{table.stored_rows:,}",
            "-" if table.disk_bytes is None else decimal(table.disk_bytes),
        )
    return shown


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s"


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "seconds")
