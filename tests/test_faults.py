"""The short form of `make chaos`, and proof that it can fail."""

import pytest

from tests.chaos import faults, traps
from tests.chaos.episode import Tally, run_episode
from tests.chaos.rig import Servers
from tests.chaos.witness import WrongRead


@pytest.fixture
def servers(mysql):
    with Servers(mysql) as started:
        yield started


def named(*names):
    return [next(fault for fault in faults.FAULTS if fault.name == name) for name in names]


def test_faults_on_the_direct_route(servers):
    series = named(
        "kill -9 during start-up",
        "kill -9 at: stage",
        "kill -9 at: fold",
        "kill -9 at: view swap",
        "kill -9 at: add or widen column",
        "kill -9 at: purge: delete tombstones",
        "a step fails",
        "writes to disk fail",
        "MySQL connection cut",
        "flipped bit in the binlog stream",
    )
    run_episode(servers, "direct", 1, series, Tally())


@pytest.mark.long
@pytest.mark.parametrize("route", ["direct", "kafka", "http"])
def test_each_fault_once(servers, route):
    series = [f for f in faults.FAULTS if route in f.routes and f is not faults.FULL_DISK]
    run_episode(servers, route, 2, series, Tally())


def test_it_fails_without_recovery_at_start_up(servers):
    def kill_before_a_commit(rig):
        traps.arm(rig.traps[rig.applier], traps.STEPS["commit row"], "before", kills=True)
        faults.spring(rig, rig.applier, traps.STEPS["commit row"], kills=True)

    series = [faults.Fault("kill -9 before a commit row", 1, kill_before_a_commit)] * 20
    with pytest.raises(WrongRead):
        run_episode(servers, "direct", 3, series, Tally(), without_recovery=True)
