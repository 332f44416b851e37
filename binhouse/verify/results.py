"""What verify finds out about a table."""

from dataclasses import dataclass, field
from enum import StrEnum

from binhouse.verify.layout import Key, Layout
from changes.schema import Name

MOST_DIFFERING_ROWS = 10_000
"""The search of a table ends here. It is past mending row by row."""
MOST_DIFFERENCES_SHOWN = 100

COULD_NOT_CHECK = 2


class Verdict(StrEnum):
    EQUAL = "equal"
    DIFFERENT = "different"
    COPYING = "copying"
    HELD = "held"
    UNCHECKED = "unchecked"


class Fault(StrEnum):
    MISSING_TABLE = "missing table"
    EXTRA_TABLE = "extra table"
    MISSING_COLUMN = "missing column"
    EXTRA_COLUMN = "extra column"
    COLUMN_ORDER = "column order"
    TYPE = "type"
    MISSING_ROW = "missing row"
    EXTRA_ROW = "extra row"
    VALUE = "value"


@dataclass(frozen=True)
class Difference:
    kind: Fault
    key: dict[str, str | None] | None = None
    """The whole row, if the table has no key."""
    column: str | None = None
    mysql: str | int | None = None
    clickhouse: str | int | None = None
    """A value, where None is NULL; a type; or how many times the row is there."""


@dataclass
class Result:
    table: Name
    verdict: Verdict
    note: str | None = None
    rows: int = 0
    """How many were read from MySQL."""
    differing_rows: int = 0
    differences: list[Difference] = field(default_factory=list)
    """The first that were found."""
    keys: list[Key] = field(default_factory=list, repr=False)
    """Of all the rows that differ, or else empty."""
    layout: Layout | None = field(default=None, repr=False)
    complete: bool = True
    """Otherwise, more rows than those may differ."""
    behind: str | None = None
    """Set if the differences may be mere lag, which nothing was working off."""
    seconds: float = 0


def exit_code(results: list[Result]) -> int:
    verdicts = {result.verdict for result in results} - {Verdict.EQUAL}
    return 0 if not verdicts else COULD_NOT_CHECK if verdicts == {Verdict.UNCHECKED} else 1
