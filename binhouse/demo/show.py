"""`binhouse demo`: mirror a busy shop, look inside the store, and compare it with MySQL."""

import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table

from binhouse.demo.mirror import Mirror, Rows, compare, mirroring
from binhouse.demo.mysql_server import MySQLServer
from binhouse.demo.shop import DATABASE, TABLES, open_shop, trading

_REFRESH_SECONDS = 0.25
_LINE_SECONDS = 1.0

_ORDER = 10_000_000  # Far beyond any that the shop takes by itself.

# What to show, what to run, and what the view's status for the order then becomes.
_STORY = (
    ("INSERT", f"INSERT INTO shop.orders VALUES ({_ORDER}, 1, 3, 7.50, 'new', NOW(6))", "['new']"),
    ("UPDATE", f"UPDATE shop.orders SET status = 'paid' WHERE id = {_ORDER}", "['paid']"),
    ("DELETE", f"DELETE FROM shop.orders WHERE id = {_ORDER}", "[]"),
)


def run_demo(seconds: float) -> int:
    """Returns the exit code: 0 if the mirror ends up equal to MySQL."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it, too, cleans up.
    console = Console(highlight=False)
    with ExitStack() as running:
        _heading(console, "1. Start MySQL and open a shop")
        with console.status("Starting MySQL (the first run downloads it from conda-forge)"):
            server = running.enter_context(MySQLServer())
            open_shop(server)
        ((version,),) = server.rows("SELECT VERSION()")
        console.print(f"MySQL {version} is on 127.0.0.1:{server.port}, with stock replication.")

        _heading(console, "2. Copy it into ClickHouse")
        console.print(f"[cyan]$ binhouse sync {server.url(DATABASE)} ./store")
        mirror = running.enter_context(mirroring(server))
        with console.status("Copying (the first run also compiles the decoder)"):
            mirror.wait_for(" AND ".join(f"{_count(table)} > 0" for table in TABLES))
        (counts,) = mirror.rows("SELECT " + ", ".join(map(_count, TABLES)))
        copied = (f"{int(count):,} {table}" for table, count in zip(TABLES, counts, strict=True))
        console.print(f"Copied {', '.join(copied)}.")

        _heading(console, "3. Follow the binlog while the shop trades")
        with trading(server) as changed:
            with console.status("Waiting for a change (the first run compiles more for that)"):
                mirror.wait_for("(SELECT max(_version) FROM binhouse_versions.`shop.orders`) > 0")
            _show_flow(console, mirror, changed, seconds)

        _heading(console, "4. Watch one order: every change is stored, and the view picks")
        _show_versions(console, server, mirror)

        # The order's DELETE was the last change, and the view has shown it.
        _heading(console, "5. Compare with MySQL, value by value")
        return 0 if _show_comparison(console, server, mirror) else 1


def _heading(console: Console, text: str) -> None:
    console.print(f"\n[bold]{text}")


def _count(table: str) -> str:
    return f"(SELECT count() FROM {DATABASE}.{table})"


def _table(*headers: str, numbers_from: int | None = None) -> Table:
    table = Table(*headers, box=box.ROUNDED, border_style="dim")
    for column in table.columns[numbers_from:] if numbers_from else ():
        column.justify = "right"
    return table


class _Sales(NamedTuple):
    status: str
    orders: int
    revenue: str
    age_ms: int  # Of the newest change. The shop never pauses, so the least of these is the lag.


def _watch(mirror: Mirror, seconds: float, interval: float) -> Iterator[list[_Sales]]:
    sql = (
        "SELECT status, count(), sum(total), age('millisecond', max(changed_at), now64(6))"
        " FROM shop.orders GROUP BY status ORDER BY status"
    )
    end = time.monotonic() + seconds
    while True:
        time.sleep(interval)
        rows = mirror.rows(sql)
        yield [_Sales(status, int(n), revenue, int(age)) for status, n, revenue, age in rows]
        if time.monotonic() >= end:
            return


def _show_flow(console: Console, mirror: Mirror, changed: Counter[str], seconds: float) -> None:
    def summary(sales: list[_Sales]) -> str:
        written = ", ".join(f"{count:,} {kind.lower()}s" for kind, count in changed.items())
        orders = sum(line.orders for line in sales)
        lag = max(0, min(line.age_ms for line in sales))
        return f"{written} → {orders:,} orders, lag [bold green]{lag} ms"

    if not console.is_terminal:
        for sales in _watch(mirror, seconds, _LINE_SECONDS):
            console.print(summary(sales))
        return

    sql = "SELECT status, count(), sum(total) FROM shop.orders GROUP BY 1"
    console.print(f'[cyan]$ binhouse query ./store \\\n    "{sql}"')
    with Live(console=console, auto_refresh=False) as live:
        for sales in _watch(mirror, seconds, _REFRESH_SECONDS):
            table = _table("status", "orders", "revenue", numbers_from=1)
            for line in sales:
                table.add_row(line.status, f"{line.orders:,}", line.revenue)
            live.update(Group(table, summary(sales)), refresh=True)


def _show_versions(console: Console, server: MySQLServer, mirror: Mirror) -> None:
    def lines(rows: Rows, layout: str) -> str:
        return "\n".join(layout.format(*row) for row in rows) or "[dim]no row"

    current = f"FROM shop.orders WHERE id = {_ORDER}"
    stored = f"FROM binhouse_versions.`shop.orders` WHERE id = {_ORDER} ORDER BY _version"
    table = _table("In MySQL", "Stored versions", "The view shop.orders")
    table.show_lines = True
    for label, statement, statuses in _STORY:
        server.rows(statement)
        mirror.wait_for(f"(SELECT groupArray(status) {current}) = {statuses}")
        versions = mirror.rows(f"SELECT status, _sign, _version {stored}")
        table.add_row(
            label,
            lines(versions, "{:<4}  _sign {:>2}  _version {}"),
            lines(mirror.rows(f"SELECT status {current}"), "[green]{}"),
        )
    console.print(table)
    console.print("[dim]The highest _version wins. Older ones vanish as ClickHouse merges parts.")


def _show_comparison(console: Console, server: MySQLServer, mirror: Mirror) -> bool:
    results = {name: compare(server, mirror, name) for name in TABLES}
    table = _table("Table", "Rows in MySQL", "Rows in the view", "Unmatched", numbers_from=1)
    for name, result in results.items():
        table.add_row(name, f"{result.in_mysql:,}", f"{result.in_view:,}", f"{result.unmatched:,}")
    console.print(table)
    equal = not any(result.unmatched for result in results.values())
    console.print(
        "[bold green]The mirror equals MySQL." if equal else "[bold red]The mirror differs."
    )
    return equal
