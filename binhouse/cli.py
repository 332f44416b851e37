"""The command line. Each command imports what it needs, so that --help is quick."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from changes.errors import Fatal, Unavailable


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:  # It quotes an argument that is out of place.
            error.message = re.sub(r":(?!//).*@", ":***@", error.message, flags=re.DOTALL)
            raise


app = typer.Typer(
    cls=_Commands,
    help="""Keeps MySQL mirrored in ClickHouse.

    \b
    Addresses:
      mysql://user:password@host:port/db     A source
      kafka://host:port/topic                A source or a target
      ./store                                A target: embedded ClickHouse
      clickhouse://user:password@host:port   A target; clickhouses:// for TLS

    \b
    Examples:
      binhouse demo
      binhouse sync mysql://reader:secret@db:3306/shop ./store
      binhouse query ./store "SELECT count() FROM shop.orders"

    \b
    Exit codes:
      0   Done
      1   An error, a difference, or a table that is not up to date
      2   A wrong command line; for verify, also an error
      74  A write to the store's disk failed
    """,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, passwords among them.
)


_Tables = Annotated[
    list[str] | None, typer.Argument(metavar="[TABLE]...", help="By default, all of them")
]
_STORE = "The folder or clickhouse://user:password@host:port that sync stores into"

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Table settings, in TOML.")
]


@app.command()
def sync(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FROM", help="mysql://user:password@host:port/db or kafka://host:port/topic"
        ),
    ],
    target: Annotated[
        str,
        typer.Argument(
            metavar="TO",
            help="A folder, clickhouse[s]://user:password@host:port or kafka://host:port/topic",
        ),
    ],
    once: Annotated[
        bool, typer.Option("--once", help="Exit when all up to the start is committed.")
    ] = False,
    config: ConfigFile = None,
    start_over: Annotated[
        bool,
        typer.Option("--start-over", help="Copy every table again, from the source as it now is."),
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT",
            help="Serve the status page, /metrics, /healthz and /readyz. HOST is 127.0.0.1.",
        ),
    ] = None,
    ready_lag: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="With more lag, /readyz fails.")
    ] = 10,
    query_port: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT",
            help="Let ClickHouse clients read a folder over HTTP. Needs BINHOUSE_QUERY_PASSWORD.",
        ),
    ] = None,
    log_format: Annotated[
        Literal["text", "json"], typer.Option(help="With json, one object a line.")
    ] = "text",
) -> None:
    """Copy the tables, then follow their changes. A later run resumes.

    Leave a password out of its address, and it is read from BINHOUSE_MYSQL_PASSWORD,
    BINHOUSE_KAFKA_PASSWORD or BINHOUSE_CLICKHOUSE_PASSWORD.

    \b
    Examples:
      binhouse sync mysql://reader:secret@db:3306/shop ./store --listen 9440
      binhouse sync mysql://reader@db/shop clickhouse://writer@warehouse:8123
      binhouse sync mysql://reader@db/shop kafka://broker:9092/shop
      binhouse sync kafka://broker:9092/shop ./store --once
    """
    from binhouse.logs import start_logging
    from binhouse.sync import Ports, run_sync

    start_logging(as_json=log_format == "json")
    ports = Ports(listen, ready_lag, query_port)
    raise typer.Exit(run_sync(source, target, once, start_over, config, ports))


@app.command()
def query(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_STORE)],
    sql: Annotated[str, typer.Argument(metavar="SQL")],
    output_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="Any ClickHouse format. By default a table on a terminal, and TSV in a pipe.",
        ),
    ] = None,
) -> None:
    """Run ClickHouse SQL on the mirror, also while sync runs.

    \b
    Examples:
      binhouse query ./store "SELECT count() FROM shop.orders"
      binhouse query clickhouse://warehouse "SELECT * FROM shop.orders" --format CSV
    """
    from binhouse.query import run_query

    default = "PrettyCompact" if sys.stdout.isatty() else "TabSeparated"
    for data in run_query(target, sql, output_format or default):
        sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


@app.command()
def status(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET",
            help=f"{_STORE}, a kafka:// topic, or the http://host:port of --listen",
        ),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Show the lag, each table's state and the last error.

    \b
    Examples:
      binhouse status ./store
      binhouse status http://localhost:9440 --json
    """
    from binhouse.status import run_status

    run_status(target, as_json)


@app.command()
def doctor(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="mysql://… or kafka://…, as for sync")
    ],
    target: Annotated[
        str | None, typer.Argument(metavar="[TARGET]", help="A folder, clickhouse://… or kafka://…")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """List every problem with its fix, and the DDL that sync would run.

    It changes nothing. Exits with 1 if sync would stop, or hold a table.

    \b
    Example:
      binhouse doctor mysql://reader:secret@db:3306/shop ./store
    """
    from binhouse.doctor.command import run_doctor

    raise typer.Exit(run_doctor(source, target, config))


@app.command()
def verify(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="mysql://user:password@host:port/db")
    ],
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_STORE)],
    repair: Annotated[
        bool, typer.Option("--repair", help="Read what differs again, then verify it again.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="NAME", help="Only this table. May be repeated."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Compare every value in the mirror with MySQL, also while both change.

    Exits with 0 if they are equal, 1 if not, and 2 if it could not tell.

    \b
    Examples:
      binhouse verify mysql://reader:secret@db:3306/shop ./store
      binhouse verify mysql://reader@db/shop clickhouse://warehouse --repair
    """
    from binhouse.logs import start_logging
    from binhouse.verify.command import run_verify

    start_logging()
    raise typer.Exit(run_verify(source, target, tables or [], repair, as_json, config))


@app.command()
def resync(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_STORE)],
    tables: _Tables = None,
) -> None:
    """Have sync copy tables again. Readers keep the old rows until then.

    \b
    Example:
      binhouse resync ./store shop.orders
    """
    from binhouse.logs import start_logging
    from binhouse.requests import run_resync

    start_logging()
    raise typer.Exit(run_resync(target, tables or []))


@app.command()
def purge(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_STORE)],
    tables: _Tables = None,
) -> None:
    """Remove deleted rows, old values and history from disk now, also while sync runs.

    \b
    Example:
      binhouse purge ./store shop.customers
    """
    from binhouse.logs import start_logging
    from binhouse.purge import run_purge

    start_logging()
    raise typer.Exit(run_purge(target, tables or []))


@app.command()
def load(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_STORE)],
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="database.table. It is made if it is missing.")
    ],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    replace: Annotated[bool, typer.Option("--replace", help="In place of all rows.")] = False,
    replace_partition: Annotated[
        bool, typer.Option("--replace-partition", help="In place of the partition they are in.")
    ] = False,
    file_format: Annotated[
        str,
        typer.Option(
            "--format", metavar="NAME", help="Any ClickHouse format. By default, by file name."
        ),
    ] = "",
    delimiter: Annotated[str, typer.Option(metavar="CHARACTER", help="Of CSV.")] = ",",
    no_header: Annotated[
        bool, typer.Option("--no-header", help="The files have the table's columns, unnamed.")
    ] = False,
) -> None:
    """Add files to a table of your own, all at once or not at all, also while sync runs.

    \b
    Example:
      binhouse load ./store reference.rates rates.csv --replace
    """
    from binhouse.load import run_load
    from binhouse.logs import start_logging
    from storage.loads.files import Dialect
    from storage.loads.table import Mode

    if replace and replace_partition:
        raise Fatal("Give --replace or --replace-partition, and not both.")
    mode = Mode.REPLACE if replace else Mode.REPLACE_PARTITION if replace_partition else Mode.APPEND
    dialect = Dialect(file_format, delimiter.replace("\\t", "\t"), not no_header)
    start_logging()
    run_load(target, table, files, mode, dialect)


@app.command()
def demo(
    seconds: Annotated[float, typer.Option(min=1, help="How long the shop trades.")] = 10,
) -> None:
    """Start a MySQL with a busy shop, mirror it, and compare the two.

    \b
    Example:
      binhouse demo --seconds 60
    """
    from binhouse.demo.show import run_demo

    raise typer.Exit(run_demo(seconds))


def main() -> None:
    # binhouse does no linear algebra, and OpenBLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="binhouse")
    except (Fatal, Unavailable) as error:
        from binhouse.logs import last_words

        last_words(str(error))
        sys.exit(1)
