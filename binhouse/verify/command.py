"""`binhouse verify`."""

import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from pathlib import Path

from binhouse import query_socket
from binhouse.config import read_config
from binhouse.logs import printable
from binhouse.query import open_reader, site_of
from binhouse.verify import report
from binhouse.verify.lag import Writer
from binhouse.verify.mirror import Mirror
from binhouse.verify.repair import repair
from binhouse.verify.results import COULD_NOT_CHECK, Result, exit_code
from binhouse.verify.verifier import open_verifier
from binhouse.verify.workers import Effort
from changes.errors import Fatal, Unavailable
from changes.schema import Name
from changes.spelling import suggestion
from ingest.shaping.rules import Rules


def run_verify(
    source: str,
    target: str,
    tables: Collection[str],
    mend: bool,
    as_json: bool,
    config: Path | None = None,
) -> int:
    """Returns the exit code, which for an error must not be the one that means "different"."""

    def run(names: Collection[str | Name]) -> list[Result]:
        return _shown(verify(source, target, names, rules=rules), quietly=as_json)

    try:
        rules = read_config(config).rules if config else None
        results = found = run(tables)
        if mend and exit_code(found):
            results = repair(source, target, config, found, run)
    except (Fatal, Unavailable) as error:
        print(f"binhouse: {printable(str(error))}", file=sys.stderr)
        if as_json:
            print(report.error_as_json(str(error)))
        return COULD_NOT_CHECK
    except Exception:
        traceback.print_exc()
        return COULD_NOT_CHECK
    print((report.as_json if as_json else report.closing_lines)(results, found))
    return exit_code(results)


def verify(
    source: str,
    target: str,
    tables: Collection[str | Name] = (),
    effort: Effort | None = None,
    rules: Rules | None = None,
) -> Iterator[Result]:
    with open_reader(target) as read:
        mirror, writer = Mirror(read, site_of(target)), _writer(target)
        with open_verifier(
            source, mirror, writer, effort or Effort(), threading.Event(), rules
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


def _chosen(names: list[Name], wanted: Collection[str | Name]) -> list[Name]:
    """A `Name` need not exist: a repair may have ended in dropping it."""
    chosen = set()
    for table in wanted:
        found = (
            [table] if isinstance(table, Name) else [n for n in names if table in (n.table, str(n))]
        )
        if not found:
            hint = suggestion(str(table), [name.table for name in names])
            raise Fatal(f"Neither MySQL nor the target has a table {table}. Check --table.{hint}")
        chosen.update(found)
    return sorted(chosen) or names
