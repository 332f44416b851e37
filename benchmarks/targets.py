"""The figures that binhouse is held to, worked out from the results."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.parts import BACKLOGS, THROUGH_KAFKA
from benchmarks.results import Results

_TIMES_RIVET = {"bulk": 5, "single": 8, "sysbench": 5}
_TIMES_THE_FASTEST = 3
_MEETS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Target(NamedTuple):
    work: str
    found: float | None
    """None if it was not measured, or a result was wrong."""
    unit: str
    relation: str
    bound: float

    @property
    def is_met(self) -> bool:
        return self.found is not None and _MEETS[self.relation](self.found, self.bound)


def ratio(one: float | None, other: float | None) -> float | None:
    return one / other if one is not None and other and min(one, other) > 0 else None


def fastest_peer(results: Results, trial: str) -> str:
    """Of those that got it right."""
    return max(("rivet", "Debezium"), key=lambda peer: results.rate(trial, peer) or 0)


def targets(results: Results) -> list[Target]:
    found = [*_catching_up(results), *_against_peers(results), *_on_its_own(results)]
    return [target for target in found if target.found is not None]


def _catching_up(results: Results) -> Iterator[Target]:
    for trial, title in BACKLOGS.items():
        peer = "rivet" if trial in _TIMES_RIVET else fastest_peer(results, trial)
        times = ratio(results.rate(trial, "binhouse"), results.rate(trial, peer))
        bound = _TIMES_RIVET.get(trial, _TIMES_THE_FASTEST)
        yield Target(title, times, f"× {peer}", "at least", bound)


def _against_peers(results: Results) -> Iterator[Target]:
    for trial in THROUGH_KAFKA:
        pair = ("binhouse through Kafka", "Debezium")
        work = f"Through Kafka, {BACKLOGS[trial].lower()}"
        times = ratio(*(results.rate(trial, name) for name in pair))
        yield Target(work, times, "× Debezium", "at least", 5)
        share = ratio(*(results.median(trial, name, "topic_bytes") for name in pair))
        yield Target(f"{work}: bytes", share, "× Debezium", "at most", 0.2)
    times = ratio(results.rate("copy", "binhouse"), results.rate("copy", "mysql()"))
    yield Target("First copy", times, "× `mysql()`", "at least", 1.2)
    pair = ("binhouse", "mysql_ch_replicator")
    share = ratio(*(results.median("latency", name, "p99_seconds") for name in pair))
    yield Target("Commit to visible, p99", share, "× mysql_ch_replicator", "at most", 0.25)


def _on_its_own(results: Results) -> Iterator[Target]:
    def ours(trial: str, figure: str) -> float | None:
        return results.median(trial, "binhouse", figure)

    share = ratio(results.rate("tables", "binhouse"), results.rate("bulk", "binhouse"))
    yield Target("1,000 tables, 50 busy", share, "× one table", "at least", 0.5)
    yield Target("1,000 tables: start-up", ours("tables", "start_up_seconds"), " s", "under", 5)
    for kind, bound in ("scan", 1.25), ("lookup", 2):
        times = ratio(*(ours("reads", f"{kind}_{way}_seconds") for way in ("view", "final")))
        yield Target(f"A {kind} through a view", times, "× plain FINAL", "at most", bound)
    cores = ours("idle", "idle_cores")
    yield Target("Idle", cores and cores * 100, "% of a core", "under", 1)
    yield Target("Warm start", ours("idle", "start_seconds"), " s", "under", 2)
    yield Target("`--help`", ours("idle", "help_seconds"), " s", "under", 0.2)
