"""One run of capture: from a checkpoint, the binlog and the copies as one stream of messages.

The catalog changes only between commits. So whatever changes it first commits the whole
transactions before it, and a table that cannot follow an event stays at the commit before.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from changes.catalog import Wait
from changes.messages import Commit, Copied, Message, Rows
from changes.repairs import Repair
from changes.schema import Name
from ingest.binlog.events import Events, Query
from ingest.binlog.position import Position
from ingest.binlog.rows import RowDecoder
from ingest.binlog.stream import Stream
from ingest.cascades import Cascades
from ingest.checkpoint import Checkpoint, lacks_transactions
from ingest.copy.copies import Copies
from ingest.copy.pacing import Pacing
from ingest.copy.rereads import Rereads
from ingest.ddl.column_names import changed_column_names
from ingest.ddl.effects import Alter, AnyWrite, Effect
from ingest.ddl.session import Session
from ingest.ddl.statements import read_statement
from ingest.gtid_tracker import GtidTracker
from ingest.kernels.events import Role
from ingest.mysql.server import Server
from ingest.schema_changes import SchemaChanges
from ingest.shaping.shaper import Shaper
from ingest.tables import Stale, Tables

_IDLE_COMMIT_SECONDS = 2
_LONGEST_WAIT_FOR_PLAN = 10
"""While behind, plans are put off: what is read now may go stale within the backlog."""

_SURPRISES = {
    Role.UNKNOWN: "the binlog has an incident, a LOAD DATA statement or an unknown event",
    Role.UNDOES_UNKNOWN: "a very large transaction was partly rolled back after it was logged",
    Role.XA_UNKNOWN: "an XA transaction committed that was prepared before the binlog at hand",
}


class Capture:
    """Raises `Stale` if a table goes stale after some of the open transaction's rows were sent."""

    def __init__(
        self, server: Server, start: Checkpoint, tables: Tables, last: Commit, pacing: Pacing
    ) -> None:
        self._server, self._tables, self._pacing = server, tables, pacing
        self._at, self._last, self._version = start, last, last.version
        self._gtids = GtidTracker(server, start.gtids)
        self._clock_offset = server.clock_offset()
        self._tables.as_of = last.as_of
        self.schema = SchemaChanges(tables, start.collation, start.unlisted)
        self._copies = Copies(server, self.schema, pacing)
        self._rereads = Rereads(server, tables, last.repaired)
        self._stream = Stream(server, start.start(server), start.prepared)
        self._use_catalog()
        self._mid_transaction = False
        self._resumed = False
        self._last_commit_at = self._last_plan_at = time.monotonic()

    def close(self) -> None:
        self._copies.close()
        self._stream.close()

    def has_passed(self, position: Position) -> bool:
        """Whether all up to there is committed, and no copy is left to make."""
        finished = self._copies.finished and not self._rereads.has_work
        return self._resumed and self._at.position >= position and finished

    def step(self, requests: dict[Name, Wait], repairs: dict[str, Repair]) -> Iterator[Message]:
        """Wait a moment for events and for copied rows, and yield what comes of them."""
        hurried = self._copies.reading and not self._mid_transaction
        has_work = self._copies.has_work or self._rereads.has_work
        for events in self._stream.read(0 if hurried else 0.01 if has_work else 0.25):
            self._check_file()
            if not self._resumed:
                yield from self._resume(requests)
            yield from self._follow(events)
        if self._resumed and not self._mid_transaction:
            yield from self._tend_rereads(repairs)
            yield from self._tend_copies(requests)

    def _resume(self, requests: dict[Name, Wait]) -> Iterator[Message]:
        """Nothing is sent until MySQL has begun to send the binlog that we expect."""
        self._resumed = True
        self._take_requests(requests)
        self._tables.settle()
        self._copies.resume(self._at.cursors)
        yield from self._announce()

    def _check_file(self) -> None:
        file, expected = self._at.position.file, self._at.file_created
        if expected and self._stream.dump.file_created.get(file, expected) != expected:
            raise lacks_transactions(self._server, f"its {file} is not the file that was read")

    def _follow(self, events: Events) -> Iterator[Message]:
        plan, end = self._copies.plan, events.position_after(-1)
        if plan and (end > plan.at or (end == plan.at and events.ends[-1])):
            offset = plan.at.offset if plan.at.file == events.file else -1
            before = events[: events.offsets.searchsorted(offset, "right")].whole()
            yield from self._statements_and_rows(events[:before])
            yield from self._adopt_plan()
            events = events[before:]
        yield from self._statements_and_rows(events)

    def _statements_and_rows(self, events: Events) -> Iterator[Message]:
        done = 0
        for index in events.where(Role.STATEMENT, *_SURPRISES):
            role = Role(events.roles[index])
            effects = self._effects(events, index) if role is Role.STATEMENT else None
            anything = effects is None or all(isinstance(e, AnyWrite) for e in effects)
            if effects == [] or (anything and self._has_lost_track()):
                continue
            start = max(done, events.transaction_start(index))
            yield from self._rows(events[done:start])
            done = start
            if self._mid_transaction and not self._tables.catalog.followed:
                self.schema.unlisted = True
                continue
            if self._mid_transaction:
                reason = _SURPRISES.get(role, "a very large transaction holds a statement")
                raise Stale(dict.fromkeys(self._tables.names(), Wait(reason)))
            if effects is None:
                self.schema.lose_track(_SURPRISES[role])
            else:
                self._follow_hidden_columns(effects, events.query(index))
                for table in self.schema.follow(effects, not events.ends[index]):
                    self._copies.await_end_of_transaction(table, events.position_after(index))
            if events.ends[index]:
                self._advance(events[done : index + 1])
                done = index + 1
            yield from self._announce()
        yield from self._rows(events[done:])

    def _has_lost_track(self) -> bool:
        return self.schema.unlisted and not self._tables.catalog.followed

    def _effects(self, events: Events, index: int) -> list[Effect]:
        query = events.query(index)
        effects = read_statement(query.sql, self._session(query))
        return [AnyWrite("a statement that failed midway")] if query.error and effects else effects

    def _session(self, query: Query) -> Session:
        return Session(
            self._server.dialect,
            query.database,
            query.status_vars,
            query.timestamp,
            query.uses_temporary_table,
        )

    def _follow_hidden_columns(self, effects: list[Effect], query: Query) -> None:
        for effect in effects if self._tables.rules.tables else ():
            alters = isinstance(effect, Alter)
            names = changed_column_names(query.sql, self._session(query)) if alters else []
            self._tables.heirs.follow(effect, names)

    def _rows(self, events: Events) -> Iterator[Message]:
        """Send the rows, and commit them unless their transaction goes on."""
        while len(events):
            try:
                for rows in self._decode(events):
                    self._mid_transaction = True
                    yield rows
            except Stale as stale:
                if self._mid_transaction:
                    raise
                self._take_requests(stale.waits)
                yield from self._announce()
                continue
            moved = self._advance(events)
            if events.ends[-1]:
                if moved or self._mid_transaction:
                    self._mid_transaction = False
                    yield from self._commit()
                yield from self._release()
            else:
                self._mid_transaction = True
            return

    def _decode(self, events: Events) -> Iterator[Rows]:
        catalog = self._tables.catalog
        survey = self._decoder.survey(events)
        unfollowed = survey.keys() - catalog.followed.keys()
        stale = self._cascades.of_undecoded(
            {
                name: set(np.unique(events.types[survey[name][1]]).tolist())
                for name in filter(self._cascades.concerns, unfollowed)
            }
        )
        if not self.schema.unlisted:
            unknown = filter(self._tables.mirrors, unfollowed - catalog.waiting.keys())
            unknown = filter(lambda name: not self._server.is_sequence(name), unknown)
            stale |= dict.fromkeys(unknown, Wait("it was created without a trace in the binlog"))
        if stale:
            raise Stale(stale)
        for batch in self._decoder.decode(events, survey, self._version):
            if stale := self._cascades.of_rows(batch.tables):
                raise Stale(stale)
            self._version = batch.last_version
            self._rereads.watch(batch.tables)
            if changes := self._shaper.changes(batch.tables):
                yield Rows(changes)

    def _advance(self, events: Events) -> bool:
        """Returns whether the position moved."""
        self._gtids.add(events)
        if not events.ends[-1]:
            return False
        at, position = self._at, events.position_after(len(events) - 1)
        known = at.file_created if position.file == at.position.file else None
        created = known or self._stream.dump.file_created.get(position.file)
        caught_up = at.by_gtid_until is None or position >= at.by_gtid_until
        until = None if caught_up else at.by_gtid_until
        self._at = replace(at, position=position, file_created=created, by_gtid_until=until)
        if (committed := events.last_commit_time()) is not None:
            self._tables.as_of = max(
                self._tables.as_of, min(time.time(), committed + self._clock_offset)
            )
        return position != at.position

    def _tend_rereads(self, repairs: dict[str, Repair]) -> Iterator[Message]:
        try:
            for token in list(repairs):
                self._rereads.repair(repairs.pop(token))
            for table, rows in self._rereads.tend(self._at.position, self._version):
                self._version += len(rows)
                yield Rows(self._shaper.changes({table.stored: rows}))
                yield from self._commit()
            if self._stream.dump.drained:
                self._rereads.begin()
        except Stale as stale:
            self._take_requests(stale.waits)
            yield from self._announce()

    def _tend_copies(self, requests: dict[Name, Wait]) -> Iterator[Message]:
        now = time.monotonic()
        copied = False
        for rows in self._copies.collect(
            0.02 if self._copies.reading and self._stream.dump.drained else 0
        ):
            copied = True
            if len(shaped := self._shaper.copied(rows.stored, rows.rows)):
                yield Copied(rows.stored, shaped)
        if self._stream.dump.idle:
            self._tables.as_of = time.time()
        if copied or self._stream.dump.idle or now > self._last_commit_at + _IDLE_COMMIT_SECONDS:
            self._tables.expire()
            yield from self._commit()
        if self._rereads.owing:
            return
        self._take_requests(requests)
        yield from self._release()
        if self._stream.dump.drained or now > self._last_plan_at + _LONGEST_WAIT_FOR_PLAN:
            self._last_plan_at = now
            self._copies.make_plan()
            yield from self._announce()
        if self._copies.plan and self._at.position >= self._copies.plan.at:
            yield from self._adopt_plan()

    def _take_requests(self, requests: dict[Name, Wait]) -> None:
        while requests:
            name, wait = requests.popitem()
            if self._tables.matters(name) and name not in self._tables.waiting:
                self._tables.wait(name, replace(wait, held=self._pacing.keeps_failing(name)))

    def _adopt_plan(self) -> Iterator[Message]:
        self._copies.adopt_plan()
        yield from self._announce(always=True)

    def _release(self) -> Iterator[Message]:
        if not self._rereads.owing:
            self._copies.release(self._at.position)
        yield from self._announce()

    def _announce(self, always: bool = False) -> Iterator[Message]:
        if catalog := self._tables.publish():
            if self._rereads.owing:
                raise Stale(self._rereads.owing)
            self._copies.cancel_unwanted()
            self._use_catalog()
            yield self._shaper.catalog
        if catalog or always:
            yield from self._commit()

    def _use_catalog(self) -> None:
        self._decoder = RowDecoder(self._server, self._tables.catalog)
        self._cascades = Cascades(self._tables.catalog)
        self._shaper = Shaper(self._tables.catalog, self._tables.rules.mask_key, self._rereads.owe)

    def _commit(self) -> Iterator[Commit]:
        if self._rereads.owing:
            return
        checkpoint = replace(
            self._at,
            gtids=self._gtids.text_at(self._at.position),
            prepared=self._stream.xa.prepared_at(self._at.position),
            cursors=self._copies.cursors(),
            collation=self.schema.collation,
            unlisted=self.schema.unlisted,
            tables_ever=self._tables.tables_ever,
        )
        self._version += 1
        self._last_commit_at = time.monotonic()
        yield Commit(
            self._version,
            self._last.origin,
            checkpoint.plain(),
            self._tables.as_of,
            self._copies.progress(),
            self._rereads.repaired,
        )
