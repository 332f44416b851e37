"""What the checks find."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import NamedTuple

from changes.errors import Fatal, Unavailable
from ingest.mysql.connection import Refused


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    """sync would stop, or hold a table."""


class Finding(NamedTuple):
    level: Level
    subject: str
    message: str


class Findings:
    def __init__(self) -> None:
        self.all: list[Finding] = []

    def ok(self, subject: object, message: str) -> None:
        self._add(Finding(Level.OK, str(subject), message))

    def warning(self, subject: object, message: str) -> None:
        self._add(Finding(Level.WARNING, str(subject), message))

    def problem(self, subject: object, message: str) -> None:
        self._add(Finding(Level.PROBLEM, str(subject), message))

    def count(self, level: Level) -> int:
        return sum(finding.level is level for finding in self.all)

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        """What would stop sync is noted, and the next check goes on."""
        try:
            yield
        except (Fatal, Unavailable, Refused) as error:
            self.problem(subject, str(error))

    def _add(self, finding: Finding) -> None:
        if finding not in self.all:
            self.all.append(finding)
