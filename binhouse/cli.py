"""The command line. Each command imports what it needs, so that --help is quick."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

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
    help="Keeps MySQL mirrored in ClickHouse.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, passwords among them.
)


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
        str, typer.Argument(metavar="TO", help="A folder or kafka://host:port/topic")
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
) -> None:
    """Copy the tables, then follow their changes. A later run resumes.

    \b
    Example:
      binhouse sync mysql://reader:secret@db:3306/shop ./store
    """
    from binhouse.logs import start_logging
    from binhouse.sync import Ports, run_sync

    start_logging()
    raise typer.Exit(run_sync(source, target, once, start_over, config, Ports(listen, ready_lag)))


@app.command()
def query(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The folder that sync writes to")],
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
    Example:
      binhouse query ./store "SELECT count() FROM shop.orders"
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
            metavar="TARGET", help="What sync writes to, or the http://host:port of its --listen"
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
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="What sync would read")],
    target: Annotated[
        str | None, typer.Argument(metavar="[TARGET]", help="What sync would write to")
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
    target: Annotated[str, typer.Argument(metavar="TARGET", help="What sync stores into")],
    repair: Annotated[
        bool, typer.Option("--repair", help="Read what differs again, then verify it again.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="NAME", help="Only this table. May be repeated."),
    ] = None,
) -> None:
    """Compare every value in the mirror with MySQL, also while both change.

    Exits with 0 if they are equal, 1 if not, and 2 if it could not tell.

    \b
    Example:
      binhouse verify mysql://reader:secret@db:3306/shop ./store
    """
    from binhouse.logs import start_logging
    from binhouse.verify.command import run_verify

    start_logging()
    raise typer.Exit(run_verify(source, target, tables or [], repair, as_json))


@app.command()
def resync(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="What sync stores into")],
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="By default, all of them")
    ] = None,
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
    target: Annotated[str, typer.Argument(metavar="TARGET", help="What sync stores into")],
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="By default, all of them")
    ] = None,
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
def demo(
    seconds: Annotated[float, typer.Option(min=1, help="How long the shop trades.")] = 10,
) -> None:
    """Start a MySQL with a busy shop, mirror it, and compare the two."""
    from binhouse.demo.show import run_demo

    raise typer.Exit(run_demo(seconds))


def main() -> None:
    # binhouse does no linear algebra, and OpenBLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="binhouse")
    except (Fatal, Unavailable) as error:
        from binhouse.logs import printable

        sys.exit(f"binhouse: {printable(str(error))}")
