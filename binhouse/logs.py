"""The log, on standard error: lines for people, or JSON for programs."""

import json
import logging
import sys
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime

from rich.console import Console

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red"}

log = logging.getLogger(__name__)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        line = f"{moment} {record.levelname.lower():7} {printable(record.getMessage())}"
        with suppress(OSError):  # A full disk must not end sync by way of its log.
            console.print(line, style=_STYLES.get(record.levelno))


class _Json(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = "".join(traceback.format_exception(*record.exc_info))
        with suppress(OSError):
            sys.stderr.write(f"{json.dumps(entry)}\n")


def start_logging(as_json: bool = False) -> None:
    """Libraries log their retries, which binhouse reports once, in its own words."""
    logging.getLogger().addHandler(logging.NullHandler())
    handler = _Json() if as_json else _Lines()
    for package in "binhouse", "changes", "ingest", "storage", "views":
        logging.getLogger(package).addHandler(handler)
        logging.getLogger(package).setLevel(logging.INFO)
    if as_json:
        sys.excepthook = lambda *error: log.error("a fault in binhouse", exc_info=error)


def is_json() -> bool:
    return any(isinstance(handler, _Json) for handler in logging.getLogger("binhouse").handlers)


def last_words(message: str) -> None:
    if is_json():
        log.error("%s", message)
    else:
        print(f"binhouse: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """A table's name may hold a line break or a terminal's escape code."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
