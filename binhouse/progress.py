"""How far the copies are: a bar on a terminal, and otherwise a line in the log now and then."""

import logging
import time
from datetime import timedelta

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from binhouse.logs import console, is_json
from changes.catalog import Catalog
from changes.messages import Commit

_LOG_EVERY_SECONDS = 10

log = logging.getLogger(__name__)


class CopyProgress:
    def __init__(self) -> None:
        self._has_bar = console.is_terminal and not is_json()
        self._bar = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            disable=not self._has_bar,
        )
        self._task: TaskID | None = None
        self._tables: dict[str, tuple[int, int]] = {}
        self._began = self._logged = 0.0
        self._rows_at_start = 0

    def update(self, commit: Commit, _catalog: Catalog) -> None:
        if not commit.copied:
            self.close()
            return
        # A table that has gone live stays in the sums, as complete.
        self._tables = {stored: (rows, rows) for stored, (rows, _) in self._tables.items()}
        self._tables |= commit.copied
        done = sum(rows for rows, _ in self._tables.values())
        total = sum(max(counts) for counts in self._tables.values())
        now = time.monotonic()
        if self._task is None:
            self._began, self._logged, self._rows_at_start = now, now, done
            self._task = self._bar.add_task("")
            self._bar.start()
        summary = f"copying {len(commit.copied)} of {len(self._tables)} tables: {done:,} rows"
        if self._rows_at_start < done < total:
            left = (total - done) * (now - self._began) / (done - self._rows_at_start)
            summary += f" of about {total:,}, {timedelta(seconds=round(left))} left"
        self._bar.update(self._task, description=summary, completed=done, total=total or None)
        if not self._has_bar and now > self._logged + _LOG_EVERY_SECONDS:
            log.info("%s", summary)
            self._logged = now

    def close(self) -> None:
        if self._task is not None:
            self._bar.stop()
            self._bar.remove_task(self._task)
            self._task, self._tables = None, {}
