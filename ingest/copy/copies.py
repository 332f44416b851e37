"""Takes each table that waits through its copy: plan it, read it, and let it go live."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from changes.catalog import State, Table, Wait
from changes.errors import TableFault
from changes.messages import Copied
from changes.schema import Definition, Name
from ingest.binlog.position import Position
from ingest.copy.pacing import Pacing
from ingest.copy.plans import Plan, Postponed, plan_ranges, plan_snapshot
from ingest.copy.ranges import Bound, Range, Ranges
from ingest.copy.readers import Job, Readers
from ingest.copy.result import Selection
from ingest.definitions import Described, describe
from ingest.kernels.core import Malformed
from ingest.mysql.connection import Refused
from ingest.mysql.server import Server
from ingest.schema_changes import SchemaChanges

_RELEASE_SECONDS = 2

log = logging.getLogger(__name__)


@dataclass
class _Copy:
    job: Job | None
    estimated_rows: int = 0
    rows: int = 0
    done_up_to: Bound | None = None
    done_beyond: dict[Bound | None, Bound | None] = field(default_factory=dict)
    """Ranges that finished out of turn."""
    until: Position | None = None
    """Set once all is read: no row that was read is newer than this."""


class Copies:
    def __init__(self, server: Server, schema: SchemaChanges, pacing: Pacing) -> None:
        self._server = server
        self._schema, self._tables = schema, schema.tables
        self._pacing = pacing
        self._readers = Readers(server.address)
        self._copies: dict[str, _Copy] = {}
        self._released_at = 0.0
        self.plan: Plan | None = None

    def close(self) -> None:
        self._readers.close()
        if self.plan and self.plan.snapshot:
            self.plan.snapshot.close()

    @property
    def reading(self) -> bool:
        return any(copy.until is None for copy in self._copies.values())

    @property
    def has_work(self) -> bool:
        return bool(self._copies) or any(map(self._pacing.is_due, self._tables.waiting))

    @property
    def finished(self) -> bool:
        """Nothing is left to do, but for held tables that have had their try."""
        waiting = self._tables.waiting
        return not (self._copies or self.plan or self._schema.unlisted) and all(
            wait.held and self._pacing.tried(name) for name, wait in waiting.items()
        )

    def cursors(self) -> dict[str, Any]:
        return {
            stored: (copy.done_up_to, copy.rows, copy.estimated_rows)
            for stored, copy in self._copies.items()
            if copy.job and not copy.job.table.snapshot
        }

    def progress(self) -> dict[str, tuple[int, int]]:
        return {stored: (copy.rows, copy.estimated_rows) for stored, copy in self._copies.items()}

    def resume(self, cursors: dict[str, Any]) -> None:
        for table in self._tables.known().values():
            if table.state is State.COPYING:
                if table.stored not in cursors:
                    self._tables.wait(table.name, Wait("its copy was interrupted"))
                    continue
                after, rows, estimated_rows = cursors[table.stored]
                self._begin(table, _Copy(None, estimated_rows, rows, after and tuple(after)))

    def await_end_of_transaction(self, table: Table, inside: Position) -> None:
        self._copies[table.stored] = _Copy(None, until=inside)

    def make_plan(self) -> None:
        """Plan the copies that are due, unless a plan is waiting for the stream to reach it."""
        waiting = self._tables.waiting
        due = [name for name in waiting if self._pacing.is_due(name)]
        list_all = self._schema.unlisted and self._pacing.is_due(None)
        if self.plan or not (list_all or (due and not self._schema.unlisted)):
            return
        ranged = [n for n in due if not (waiting[n].needs_snapshot and self._tables.mirrors(n))]
        names = ranged if ranged or list_all else due
        try:
            if ranged or list_all:
                self.plan = plan_ranges(self._server, self._tables.rules, names, list_all)
            else:
                self.plan = plan_snapshot(self._server, self._tables.rules, names)
        except (Postponed, TableFault) as obstacle:
            self._pacing.note_attempt(None)
            for name in names:
                self._pacing.note_attempt(name)
                self._fail(name, str(obstacle), held=isinstance(obstacle, TableFault))

    def adopt_plan(self) -> None:
        """The stream has reached the plan's position."""
        plan, self.plan, tables = self.plan, None, self._tables
        assert plan
        if plan.listed is not None:
            self._pacing.note_attempt(None)
            self._schema.unlisted, self._schema.collation = False, plan.collation
            tables.wait_all(plan.listed - tables.names(), Wait("it is new"))
        snapshot = tables.tables_ever + 1 if plan.snapshot else 0
        added = {}
        for name, found in plan.tables.items():
            if name in tables.waiting or not (tables.mirrors(name) or tables.followed(name)):
                if isinstance(found, Described) and self._needs_snapshot(name, found, plan):
                    reason = tables.waiting[name].reason
                    tables.wait(name, Wait(reason, needs_snapshot=True))
                    continue
                self._pacing.note_attempt(name)
                if found is None:
                    tables.forget(name)
                elif isinstance(found, TableFault):
                    self._fail(name, str(found), held=True)
                else:
                    tables.add(name, found.definition, State.COPYING, snapshot)
                    added[name] = found
        self._check_children(set(added))
        tables.settle()  # Cancelling a read later would end a snapshot that others need.
        jobs = [
            self._begin(table, _Copy(None, found.estimated_rows))
            for name, found in added.items()
            if (table := tables.followed(name)) and table.state is State.COPYING
        ]
        if plan.snapshot:
            self._readers.read_in_snapshot(list(filter(None, jobs)), plan.snapshot)

    def cancel_unwanted(self) -> None:
        for stored in self._copies.keys() - self._tables.catalog.tables.keys():
            if job := self._copies.pop(stored).job:
                job.cancelled = True

    def collect(self, wait: float) -> Iterator[Copied]:
        for job, outcome in self._readers.reports(wait):
            if job.cancelled:
                continue
            copy = self._copies[job.table.stored]
            if isinstance(outcome, Range):
                self._finish_range(copy, outcome)
            elif isinstance(outcome, TableFault | Malformed | Refused):
                job.cancelled = True
                self._fail(job.table.name, f"reading it failed: {outcome}", held=False)
            elif isinstance(outcome, Exception):
                raise outcome
            else:
                copy.rows += len(outcome)
                yield Copied(job.table.stored, outcome)

    def release(self, position: Position) -> None:
        """Let those tables go live whose every read is covered by `position`."""
        copying = [
            table
            for stored in self._copies
            if (table := self._tables.catalog.tables.get(stored))
            and self._tables.followed(table.name) is table
        ]
        behind = [t for t in copying if not (u := self._copies[t.stored].until) or position < u]
        unready = {table.snapshot or table.stored for table in behind}
        # Each new catalog is written whole, so thousands of tables must not go live one by one.
        may_wait = self.reading and time.monotonic() < self._released_at + _RELEASE_SECONDS
        for table in copying:
            is_early = may_wait and self._copies[table.stored].job
            if (table.snapshot or table.stored) not in unready and not is_early:
                self._released_at = time.monotonic()
                log.info("%s is live: %d rows copied", table.name, self._copies[table.stored].rows)
                self._tables.go_live(table)
                del self._copies[table.stored]

    def _needs_snapshot(self, name: Name, found: Described, plan: Plan) -> bool:
        if plan.snapshot or not self._tables.mirrors(name):
            return False
        partial = self._server.logs_partial_images and found.definition.transactional
        return found.definition.keyless or partial

    def _check_children(self, parents: set[Name]) -> None:
        """While a parent was not followed, the columns that its children name may have moved."""
        children = {
            table.name: table
            for table in self._tables.known().values()
            if table.name not in parents and table.state is State.LIVE
            if any(key.acts and key.parent in parents for key in table.definition.foreign_keys)
        }
        for name, found in describe(self._server, children).items():
            if not isinstance(found, Described) or _targets(found.definition) != _targets(
                children[name].definition
            ):
                self._tables.wait(name, Wait("its foreign keys changed with its parent"))

    def _begin(self, table: Table, copy: _Copy) -> Job | None:
        try:
            unread = () if table.settings.where else table.settings.excluded
            columns = [c for c in table.definition.columns if c.stored not in unread]
            selection = Selection(columns, self._server.charsets)
        except Malformed as error:
            self._fail(table.name, str(error), held=True)
            return None
        job = Job(table, selection, Ranges(table, copy.done_up_to))
        self._copies[table.stored] = replace(copy, job=job)
        if not table.snapshot:
            self._readers.read_in_ranges(job)
        return job

    def _finish_range(self, copy: _Copy, finished: Range) -> None:
        copy.done_beyond[finished.after] = finished.last
        while copy.done_up_to in copy.done_beyond:
            last = copy.done_beyond.pop(copy.done_up_to)
            if last is None:
                copy.until = self._server.binlog_end()
                return
            copy.done_up_to = last

    def _fail(self, name: Name, reason: str, held: bool) -> None:
        self._tables.wait(name, Wait(reason, held or self._pacing.keeps_failing(name)))


def _targets(definition: Definition) -> set[tuple[str, Name, str]]:
    return {
        (key.name, key.parent, str(key.parent_columns).lower())
        for key in definition.foreign_keys
        if key.acts
    }
