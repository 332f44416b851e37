"""The faults. Each returns once it has struck and its cause has ended."""

import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from binhouse.query import site_of
from changes.errors import Fatal, Unavailable
from tests.chaos import traps
from tests.chaos.proxy import Harm
from tests.chaos.rig import ROUTES
from tests.chaos.workload import CHANGES
from tests.support.service import Sync

_FOLDER = ("direct", "kafka")


class Fault(NamedTuple):
    name: str
    weight: float
    inject: Callable
    routes: tuple[str, ...] = ROUTES


def _stir(rig):
    """Half of the faults that come at any time meet a copy or a schema change."""
    if rig.chance.random() < 0.5:
        rig.workload.change(rig.chance.choice(CHANGES))
    time.sleep(rig.chance.uniform(0, 0.3))


def _either(rig):
    return rig.chance.choice([rig.capture, rig.applier])


def _restart(sync):
    sync.kill()
    sync.start()


def kill(rig):
    _stir(rig)
    _restart(_either(rig))


def spring(rig, sync, step, kills):
    file = rig.traps[sync]
    rig.provoke_until(lambda: not file.exists(), f"the step {step.pattern}", step.change, sync)
    if kills:
        rig.wait_until(lambda: sync.process.poll() is not None, "its death", sync)
        assert sync.process.returncode == -signal.SIGKILL
        _restart(sync)


def at_step(step, kills, rig):
    sync = rig.capture if step is traps.TOPIC_APPEND else rig.applier
    if not step.change:
        _stir(rig)
    recurs = step.change in (None, "purge") and "requests" not in step.pattern
    skip = rig.chance.randrange(3) if recurs and rig.chance.random() < 0.5 else 0
    traps.arm(rig.traps[sync], step, rig.chance.choice(traps.MOMENTS), kills, skip)
    spring(rig, sync, step, kills)


def kill_as_it_starts(rig):
    """On a new store it strikes as the store is made, and otherwise during recovery."""
    if rig.witness.reads:
        _stir(rig)
    rig.applier.kill()
    moment, skip = rig.chance.choice(traps.MOMENTS), rig.chance.randrange(12)
    traps.arm(rig.traps[rig.applier], traps.ANY_STATEMENT, moment, True, skip)
    rig.applier.start()
    spring(rig, rig.applier, traps.ANY_STATEMENT, kills=True)


def on_the_wire(to_kafka, kind, only, rig):
    _stir(rig)
    harm = Harm(kind, rig.chance, only)
    (rig.servers.broker.proxy if to_kafka else rig.proxy).arm(harm)
    copy = rig.chance.choice(["copy", "snapshot"]) if only == "others" else None
    rig.provoke_until(harm.done.is_set, "data to harm", copy)
    if kind == "hang" and only == "others":  # The stream may flow while one copy is stuck.
        _await_copies(rig)


def _await_copies(rig):
    rig.wait_until(partial(rig.is_past, rig.workload.committed), "every table to be live")


def restart_server(name, rig):
    _stir(rig)
    server = getattr(rig.servers, name)
    server.stop() if name == "mysql" and rig.chance.random() < 0.3 else server.kill()
    server.start()


def lose_on_server(rig):
    _stir(rig)
    front, action = rig.servers.front, rig.chance.choice(["drop_answer", "land_late"])
    pattern = rig.chance.choice(
        ["^INSERT INTO `\\w+_data`", "^INSERT.*`commits`", "DROP PARTITION"]
    )
    front.fault(action, pattern, times=1, seconds=rig.chance.uniform(0.1, 1))
    rig.wait_until(front.ended, "a statement to go astray")


def fill_disk(rig):
    """Space that ClickHouse frees is taken too. Now and then sync is killed while there is none."""
    _stir(rig)
    rig.witness.allows_errors = True
    ballast, log_size = rig.servers.small_disk / "ballast", len(rig.applier.log())
    spare = rig.chance.choice([0, 4096 * rig.chance.randrange(30)])

    def has_failed():
        nonlocal spare
        disk = os.statvfs(ballast.parent)
        with suppress(OSError), ballast.open("ab") as file:
            os.posix_fallocate(file.fileno(), file.tell(), disk.f_bavail * disk.f_frsize - spare)
        spare = max(0, spare - 1024)
        return "space" in rig.applier.log()[log_size:]

    try:
        rig.wait_until(has_failed, "a write to fail", rig.applier)
        until = time.monotonic() + rig.chance.uniform(0, 1)
        rig.wait_until(lambda: has_failed() and time.monotonic() > until, "a moment", rig.applier)
        # It ends by itself if the disk filled up in the middle of a write.
        assert rig.applier.process.poll() in (None, os.EX_IOERR)
        if ended := rig.applier.process.poll() or rig.chance.random() < 0.3:
            rig.applier.kill()
    finally:
        ballast.unlink()
    if ended:
        rig.applier.start()


def fail_writes(rig):
    """As a quota or a failing disk would: with no warning, and in the middle of a file."""
    _stir(rig)
    rig.witness.allows_errors = True
    process, longest = rig.applier.process, rig.chance.choice([0, 30, 100, 250])
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (longest, longest))
    rig.wait_until(lambda: process.poll() is not None, "sync to stop", rig.applier)
    assert process.returncode == os.EX_IOERR
    _restart(rig.applier)


def reject_table(rig):
    """ClickHouse refuses the rows of `loans`. The rest must flow until a new copy replaces it."""
    _await_copies(rig)
    data, log_size = site_of(str(rig.target)).data, len(rig.applier.log())

    def refuse():
        with suppress(Fatal, Unavailable):  # It was replaced just now.
            for (stored,) in rig.witness.query(
                f"SELECT name FROM system.tables WHERE database = '{data}'"
                " AND match(name, '^loans_[0-9]+$') ORDER BY length(name) DESC, name DESC LIMIT 1"
            ):
                rig.witness.query(
                    f"ALTER TABLE {data}.{stored} ADD CONSTRAINT never CHECK _sign = 0"
                )

    rig.wait_until(
        lambda: "loans is held" in rig.applier.log()[log_size:], "the hold", meanwhile=refuse
    )
    _await_copies(rig)


def second_writer(rig):
    with Sync(rig.source, rig.target) as second:
        rig.wait_until(lambda: second.process.poll() is not None, "a refusal")
        assert second.process.returncode == 1 and "in use by another" in second.log()


def freeze(rig):
    _stir(rig)
    sync = _either(rig)
    sync.process.send_signal(signal.SIGSTOP)
    time.sleep(rig.chance.uniform(0.2, 1))
    sync.process.send_signal(signal.SIGCONT)


def freeze_and_replace(rig):
    _stir(rig)
    sync = rig.capture
    frozen = sync.process
    frozen.send_signal(signal.SIGSTOP)
    try:
        sync.start()
        rig.await_fresh_read()
        frozen.send_signal(signal.SIGCONT)
        rig.wait_until(lambda: frozen.poll() is not None, "the old writer to stop")
        assert frozen.returncode == 1 and "has taken over" in sync.log()
    finally:
        frozen.kill()


_TO_MYSQL, _TO_KAFKA = partial(on_the_wire, False), partial(on_the_wire, True)
KILL_AS_IT_STARTS = Fault("kill -9 during start-up", 4, kill_as_it_starts)
FULL_DISK = Fault("full disk", 4, fill_disk, _FOLDER)
FAULTS = (
    Fault("kill -9 at a random time", 8, kill),
    KILL_AS_IT_STARTS,
    *(
        Fault(f"kill -9 at: {name}", 1.5 if step.change else 3, partial(at_step, step, True))
        for name, step in traps.STEPS.items()
    ),
    Fault("kill -9 at: topic append", 8, partial(at_step, traps.TOPIC_APPEND, True), ("kafka",)),
    *(
        Fault("a step fails", 1 if step.change else 3, partial(at_step, step, False))
        for step in traps.STEPS.values()
    ),
    Fault("a step fails", 6, partial(at_step, traps.TOPIC_APPEND, False), ("kafka",)),
    Fault("MySQL connection cut", 8, partial(_TO_MYSQL, "cut", "binlog")),
    Fault("MySQL connection cut", 4, partial(_TO_MYSQL, "cut", "others")),
    Fault("MySQL connection stalls", 3, partial(_TO_MYSQL, "stall", "")),
    Fault("MySQL connection hangs for good", 0.2, partial(_TO_MYSQL, "hang", "binlog")),
    Fault("MySQL connection hangs for good", 0.3, partial(_TO_MYSQL, "hang", "others")),
    Fault("flipped bit in the binlog stream", 10, partial(_TO_MYSQL, "flip", "binlog")),
    Fault("Kafka connection cut", 12, partial(_TO_KAFKA, "cut", ""), ("kafka",)),
    Fault("Kafka connection stalls", 4, partial(_TO_KAFKA, "stall", ""), ("kafka",)),
    Fault("Kafka connection hangs for good", 0.5, partial(_TO_KAFKA, "hang", ""), ("kafka",)),
    Fault("flipped bit in a Kafka message", 10, partial(_TO_KAFKA, "flip", "records"), ("kafka",)),
    Fault("ClickHouse answer lost or late", 25, lose_on_server, ("http",)),
    Fault("MySQL restart", 1, partial(restart_server, "mysql")),
    Fault("broker restart", 1.5, partial(restart_server, "broker"), ("kafka",)),
    Fault("ClickHouse restart", 5, partial(restart_server, "front"), ("http",)),
    FULL_DISK,
    Fault("writes to disk fail", 4, fail_writes, _FOLDER),
    Fault("a table is rejected", 2, reject_table),
    Fault("second writer", 1, second_writer, ("direct", "http")),
    Fault("writer frozen for a moment", 2, freeze),
    Fault("writer frozen and replaced", 3, freeze_and_replace, ("kafka", "http")),
)
