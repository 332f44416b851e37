"""Keeps a folder whole when its disk is full or fails.

chDB ignores a write that fails, and only counts it. The insert, merge or ALTER succeeds, and leaves
a file that is cut short. So:

1. Nothing is written while little room is left. That passes by itself.
2. If a write fails all the same, the process ends at once, before anything relies on that write.
   A merge's sources outlast it (`old_parts_lifetime`), and an orderly close would remove them.
3. The next start finds the part broken and goes back to those sources. Definitions it cannot mend
   by itself, so that is done here.
"""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from changes.errors import Unavailable

FAILED_WRITES = (
    "SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
)
LEAST_ROOM = 32 << 20
WATCH_SECONDS, WATCH_SECONDS_AT_REST = 0.5, 2
"""Both are well within the time for which a merge's sources are kept."""
AT_REST_AFTER_SECONDS = 5

_DEFINITIONS = ("metadata/*.sql", "store/*/*/*.sql", "store/*/*/mutation_*.txt")
_VIEW = b"ATTACH VIEW "
_LAST_LINES = {
    rb"ATTACH (DATABASE|TABLE) ": rb"^(ENGINE = |\) AS )",
    # The old syntax has its one setting as the engine's last argument.
    rb"(?s)ATTACH TABLE .*\nENGINE = \w*MergeTree": rb"^(SETTINGS |ENGINE = .*, \d+\)$)",
    rb"ATTACH (MATERIALIZED )?VIEW ": rb"^AS ",
    rb"format version: ": rb"^commands: ",
}
"""A definition that begins like a key has, when whole, a line that matches the value."""
_CLOCK_TICK_SECONDS = 0.01
_KEPT = "binhouse.before-alter."

log = logging.getLogger(__name__)


def check_room(folder: str) -> None:
    if (free := shutil.disk_usage(folder).free) < LEAST_ROOM:
        raise Unavailable(
            f"The disk of {folder} has {free >> 20} MB of space left. Free some, and sync goes on."
        )


def stop_after_failed_write(folder: str, all_whole_at: float) -> NoReturn:
    try:
        _empty_views(Path(folder), all_whole_at - _CLOCK_TICK_SECONDS)
        log.error(
            "A write to %s failed. Check the disk for space, quota and errors, and start again:"
            " nothing that was committed is lost.",
            folder,
        )
    finally:  # The log may be on the same disk.
        os._exit(os.EX_IOERR)


@contextmanager
def definition_kept(folder: str, definition: Path) -> Iterator[None]:
    """ALTER puts a new file in its place. A second name for the old one takes no room."""
    kept = Path(folder, _KEPT + definition.name)
    try:
        kept.unlink(missing_ok=True)
        kept.hardlink_to(definition)
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder}: {error.strerror}.") from None
    yield
    kept.unlink()


def mend_definitions(folder: Path) -> None:
    """One that was new had no commit yet, or is a view. Start-up makes either again."""
    for file in _definitions(folder):
        if not _is_whole(file.read_bytes()):
            if (kept := folder / (_KEPT + file.name)).exists():
                kept.replace(file)
            else:
                file.unlink()


def _definitions(folder: Path) -> list[Path]:
    return [file for pattern in _DEFINITIONS for file in folder.glob(pattern)]


def _is_whole(definition: bytes) -> bool:
    return definition.endswith(b"\n") and all(
        re.search(last, definition, re.MULTILINE)
        for first, last in _LAST_LINES.items()
        if re.match(first, definition)
    )


def _empty_views(folder: Path, written_since: float) -> None:
    """A query that is cut at the end of a line may look whole, so the next start could not tell."""
    for file in _definitions(folder):
        with suppress(OSError):
            if file.stat().st_mtime >= written_since and file.read_bytes().startswith(_VIEW):
                os.truncate(file, 0)
