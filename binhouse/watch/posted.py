"""A folder's sync leaves its report in the folder, where `binhouse status` finds it at once.

It is only a message: nothing is ever resumed from it.
"""

from contextlib import suppress
from pathlib import Path

from binhouse.watch.report import Report

_FILE = "binhouse-status.json"


def post(folder: Path, report: Report) -> None:
    draft = folder / f"{_FILE}.new"
    with suppress(OSError):  # The pipeline reports a full disk.
        draft.write_text(report.as_json())
        draft.replace(folder / _FILE)


def posted(folder: Path) -> Report | None:
    try:
        return Report.from_json((folder / _FILE).read_bytes())
    except (OSError, ValueError, KeyError, TypeError):
        return None
