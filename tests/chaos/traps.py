"""Strikes at a named step inside a running sync, by wrapping methods in the forked process.

The product has no hooks. A trap is armed by a file, which is removed at the moment that it strikes.
"""

import json
import os
import random
import re
import signal
import threading
from contextlib import suppress
from typing import NamedTuple

from changes.errors import Unavailable


class Step(NamedTuple):
    pattern: str
    change: str | None = None
    """What the workload must do for it to occur, or a purge."""


_STORED, _BOOK = r"`\w+_data`\.`\w+`", r"`\w+(?<!_data)`\."
STEPS = {
    "stage": Step(rf"INSERT INTO {_STORED} .*, [1-9]\d* FROM "),
    "commit row": Step(rf"INSERT INTO {_BOOK}`commits`"),
    "fold": Step(rf"INSERT INTO {_STORED} .* WHERE _slot IN"),
    "drop slot": Step(r"ALTER TABLE \S+ DROP PARTITION"),
    "catalog row": Step(rf"INSERT INTO {_BOOK}`catalogs`", "copy"),
    "create table": Step(rf"CREATE TABLE {_STORED}", "copy"),
    "copy insert": Step(rf"INSERT INTO {_STORED} .*, 0 FROM ", "copy"),
    "spool": Step(rf"(INSERT INTO|TRUNCATE TABLE) {_BOOK}`spool`", "snapshot"),
    "inner view": Step(rf"CREATE OR REPLACE VIEW {_STORED}", "copy"),
    "view swap": Step(r"CREATE OR REPLACE VIEW `db_", "snapshot"),
    "drop table": Step(rf"DROP TABLE IF EXISTS {_STORED}", "copy"),
    "add or widen column": Step(r"ALTER TABLE \S+ (ADD|MODIFY) COLUMN", "column"),
    "drop column": Step(r"ALTER TABLE \S+ DROP COLUMN", "column"),
    "purge: merge": Step(rf"OPTIMIZE TABLE {_STORED}", "purge"),
    "purge: delete tombstones": Step(rf"ALTER TABLE {_STORED} DELETE", "purge"),
    "purge: books": Step(rf"(OPTIMIZE TABLE {_BOOK}`|ALTER TABLE {_BOOK}`spool` DELETE)", "purge"),
    "purge: answer": Step(rf"INSERT INTO {_BOOK}`requests` \(token", "purge"),
}
ANY_STATEMENT, TOPIC_APPEND = Step(""), Step("topic append")
MOMENTS = ("before", "during", "after")
_LONGEST_STATEMENT_SECONDS = 0.012


def arm(file, step, moment, kills, skip=0):
    """Unless it `kills`, the statement fails as if its request or its answer had been lost."""
    trap = {"pattern": step.pattern, "moment": moment, "kills": kills, "skip": skip}
    file.with_suffix(".new").write_text(json.dumps(trap))
    file.with_suffix(".new").rename(file)


def install(file, seed, without_recovery=False):
    """Called in the new process, before the command."""
    from changes.kafka.partition import Partition
    from ingest.copy import pacing, ranges, readers
    from storage import store, upkeep
    from storage.embedded import Embedded
    from storage.server.engine import Server

    trap = _Trap(file)
    for engine in Embedded, Server:
        engine.run = trap.around(engine.run, lambda sql: sql)
        engine.write = trap.around(engine.write, lambda table, sql, *_, **__: sql)
    Partition.finish_append = trap.around(Partition.finish_append, lambda: TOPIC_APPEND.pattern)
    # Small tables are to take the paths of large ones: many ranges, and batches that spill.
    ranges.RANGE_ROWS = readers.RANGE_ROWS = 16
    if random.Random(seed).random() < 0.3:
        store._BATCH_BYTES = 3000
    upkeep.LOOK_SECONDS = 5
    # The workload asks for copy after copy, which sync would space out to spare the source.
    pacing._FREE_ATTEMPTS = pacing._ATTEMPTS_BEFORE_HELD = 1 << 30
    if without_recovery:
        _remove_recovery()


def _remove_recovery():
    """Start-up then takes every slot for committed."""
    from storage.slots import Slots

    recover = Slots.recover
    Slots.recover = lambda self, tables, watermark: recover(self, tables, 1 << 62)


class _Trap:
    def __init__(self, file):
        self._file, self._lock, self._skipped = file, threading.Lock(), 0

    def around(self, method, statement_of):
        def wrapped(instance, *arguments, **options):
            trap = self._sprung_by(statement_of(*arguments, **options))
            if trap and trap["moment"] == "during" and trap["kills"]:
                threading.Timer(random.uniform(0, _LONGEST_STATEMENT_SECONDS), _die).start()
                trap = None
            if trap and trap["moment"] == "before":
                _strike(trap)
            result = method(instance, *arguments, **options)
            if trap:
                _strike(trap)
            return result

        return wrapped

    def _sprung_by(self, statement):
        with self._lock, suppress(FileNotFoundError):
            trap = json.loads(self._file.read_text())
            if re.match(trap["pattern"], statement, re.DOTALL):
                self._skipped += 1
                if self._skipped > trap["skip"]:
                    self._skipped = 0
                    self._file.unlink()
                    print(f"struck {trap['moment']}: {statement[:150]}", flush=True)
                    return trap
        return None


def _strike(trap):
    if trap["kills"]:
        _die()
    raise Unavailable("a trap has lost this statement or its answer")


def _die():
    os.kill(os.getpid(), signal.SIGKILL)
