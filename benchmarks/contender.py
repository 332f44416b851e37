"""What a race asks of each contender."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from benchmarks.processes import Cost
from benchmarks.source import Source
from benchmarks.workload import Workload


class Contender(ABC):
    """One consumer of `source`, which keeps its position and its output in `folder`."""

    def __init__(self, source: Source, workload: Workload, folder: Path) -> None:
        self.source, self.workload, self.folder = source, workload, folder
        self.servers = ExitStack()
        """Closed once the contender has been checked."""
        self.figures: dict[str, float] = {}
        """What it has measured beside the time of the race."""
        self.start_up = Cost(0)

    @abstractmethod
    def catch_up(self) -> Cost:
        """Start, take all that is new and stop."""

    @abstractmethod
    def check(self, changes: int) -> None:
        """Raise unless the output is right after that many changes since the first run."""

    def join(self) -> None:
        self.figures["first_run_seconds"] = self.catch_up().seconds

    def warm_up(self) -> None:
        """Take the sample, which compiles what it needs, then time a run with nothing to do."""
        self.catch_up()
        self.source.settle()
        self.start_up = self.catch_up()
        self.figures["start_up_seconds"] = self.start_up.seconds

    def race(self) -> Cost:
        return self.catch_up().without(self.start_up)
