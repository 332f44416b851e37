"""A folder's sync leaves its report in the folder, where `binhouse status` finds it at once.

It is only a message: nothing is ever resumed from it. A report of many tables is costly to make,
so the tables are posted less often than the rest, in a file of their own.
"""

from contextlib import suppress
from pathlib import Path

from binhouse.watch.report import Report, TableState

SUMMARY, TABLES = "binhouse-status.json", "binhouse-tables.json"


def post(file: Path, report: Report) -> None:
    draft = file.with_suffix(".new")
    with suppress(OSError):  # The pipeline reports a full disk.
        draft.write_text(report.as_json())
        draft.replace(file)


def posted(folder: Path) -> Report | None:
    try:
        report, full = (Report.from_json((folder / f).read_bytes()) for f in (SUMMARY, TABLES))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    report.tables = full.tables
    for table in report.tables:
        if table.state is TableState.LIVE:
            table.as_of = report.at - (report.lag_seconds or 0)
        if table.as_of is not None:
            table.lag_seconds = max(0.0, report.at - table.as_of)
    return report
