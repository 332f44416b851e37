"""Contenders catch up with one backlog, one after another."""

import logging
import shlex
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.contender import Contender
from benchmarks.ours import Direct
from benchmarks.results import Sample, noting_failure
from benchmarks.source import fresh_source
from benchmarks.trial import Trial
from benchmarks.workload import Workload

Kinds = Mapping[str, type[Contender]]
_Entrants = list[tuple[Sample, Contender]]

log = logging.getLogger(__name__)


def race(trial: Trial, workload: Workload, kinds: Kinds) -> list[Sample]:
    with _at_the_start(trial, workload, kinds) as (entrants, sampled, changes):

        def run(sample: Sample, contender: Contender) -> None:
            with contender.servers:
                contender.source.settle()
                cost = contender.race()
                log.info("%s: %s took %.2f s", trial.name, sample.contender, cost.seconds)
                contender.check(sampled + changes)
            sample.figures = {"count": changes, **cost.figures(), **contender.figures}
            shutil.rmtree(contender.folder)

        _each(entrants, run)
        return [sample for sample, _ in entrants]


def hold(trial: Trial, workload: Workload, kinds: Kinds) -> None:
    """Leaves the backlog in place, for a profiler."""
    with _at_the_start(trial, workload, kinds) as (entrants, _, changes):
        print(f"Each of these catches up with {changes:,} changes. Ctrl-C removes it all.")
        for _, contender in entrants:
            if isinstance(contender, Direct) and Path(contender.target).is_dir():
                store, kept = contender.target, f"{contender.target}-at-start"
                shutil.copytree(store, kept, symlinks=True)
                steps = [["rm", "-rf", store], ["cp", "-a", kept, store], contender.command()]
                print(" && ".join(map(shlex.join, steps)), flush=True)
        signal.pause()


@contextmanager
def _at_the_start(
    trial: Trial, workload: Workload, kinds: Kinds
) -> Iterator[tuple[_Entrants, int, int]]:
    """Gives the entrants, and the number of changes in the sample and in the backlog."""
    workload = workload.scaled(trial.scale)
    with ExitStack() as stack:
        source = stack.enter_context(fresh_source(trial.server))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="binhouse-bench-"))
        workload.create(source)
        # Each round has consumers of its own, so one backlog serves them all. Rounds take the
        # contenders in turn, so that a noisy spell on the machine touches each.
        entrants = [
            (trial.sample(name), kind(source, workload, Path(tempfile.mkdtemp(dir=folder))))
            for _ in range(trial.rounds)
            for name, kind in kinds.items()
        ]
        for _, contender in entrants:
            stack.enter_context(contender.servers)
        _each(entrants, lambda _, contender: contender.join())
        sampled = workload.write_sample(source)
        source.mark()
        _each(entrants, lambda _, contender: contender.warm_up())
        log.info("%s: writing the backlog", trial.name)
        changes = workload.write_backlog(source)
        source.mark()
        log.info("%s: %s changes written", trial.name, f"{changes:,}")
        yield entrants, sampled, changes


def _each(entrants: _Entrants, step: Callable[[Sample, Contender], None]) -> None:
    for sample, contender in entrants:
        if not sample.failure:
            with noting_failure(sample):
                step(sample, contender)
