"""`binhouse verify`."""

import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from pathlib import Path

from binhouse import query_socket
from binhouse.logs import printable
from binhouse.query import open_reader
from binhouse.verify import report
from binhouse.verify.lag import Writer
from binhouse.verify.mirror import Mirror
from binhouse.verify.results import COULD_NOT_CHECK, Result, exit_code
from binhouse.verify.verifier import open_verifier
from binhouse.verify.workers import Effort
from changes.errors import Fatal, Unavailable
from changes.schema import Name
from storage.site import Site


def run_verify(source: str, target: str, tables: Collection[str], as_json: bool) -> int:
    """Returns the exit code, which for an error must not be the one that means "different"."""
    try:
        results = _shown(verify(source, target, tables), as_json)
    except (Fatal, Unavailable) as error:
        print(f"binhouse: {printable(str(error))}", file=sys.stderr)
        if as_json:
            print(report.error_as_json(str(error)))
        return COULD_NOT_CHECK
    except Exception:
        traceback.print_exc()
        return COULD_NOT_CHECK
    print(report.as_json(results) if as_json else "\n".join(report.closing_lines(results)))
    return exit_code(results)


def verify(
    source: str, target: str, tables: Collection[str] = (), effort: Effort | None = None
) -> Iterator[Result]:
    with open_reader(target) as read:
        mirror, writer = Mirror(read, Site()), _writer(target)
        with open_verifier(
            source, mirror, writer, effort or Effort(), threading.Event()
        ) as verifier:
            yield from map(verifier.verify, _chosen(verifier.names(), tables))


def _shown(results: Iterator[Result], quietly: bool) -> list[Result]:
    shown = []
    for result in results:
        shown.append(result)
        if not quietly:
            print(*map(printable, report.lines(result)), sep="\n", flush=True)
    return shown


def _writer(target: str) -> Writer:
    if "://" in target:
        return Writer.UNKNOWN
    return Writer.RUNNING if query_socket.is_served(Path(target)) else Writer.NONE


def _chosen(names: list[Name], wanted: Collection[str]) -> list[Name]:
    for table in wanted:
        if not any(table in (name.table, str(name)) for name in names):
            raise Fatal(f"Neither MySQL nor the target has a table {table}. Check --table.")
    return [name for name in names if not wanted or name.table in wanted or str(name) in wanted]
