"""Log lines for people, on standard error."""

import logging
import time
from contextlib import suppress

from rich.console import Console

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red"}


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        line = f"{moment} {record.levelname.lower():7} {printable(record.getMessage())}"
        with suppress(OSError):  # A full disk must not end sync by way of its log.
            console.print(line, style=_STYLES.get(record.levelno))


def start_logging() -> None:
    """Libraries log their retries, which binhouse reports once, in its own words."""
    logging.getLogger().addHandler(logging.NullHandler())
    for package in "binhouse", "changes", "ingest", "storage", "views":
        logging.getLogger(package).addHandler(_Handler())
        logging.getLogger(package).setLevel(logging.INFO)


def printable(text: str) -> str:
    """A table's name may hold a line break or a terminal's escape code."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
