"""Results as lines for people, and as JSON."""

import json
from collections.abc import Iterator
from typing import Any

from binhouse.verify.results import Difference, Fault, Result, Verdict, exit_code

_LINES_A_TABLE = 20


def lines(result: Result) -> Iterator[str]:
    """They hold MySQL's text as it is. Make them printable."""
    yield f"{result.table}: {_summary(result)}"
    shown = result.differences[:_LINES_A_TABLE]
    yield from (f"  {_sentence(difference)}" for difference in shown)
    if len(shown) < len(result.differences):
        yield "  and more"


def closing_lines(results: list[Result], before_repair: list[Result]) -> str:
    equal = sum(result.verdict is Verdict.EQUAL for result in results)
    mended = equal - sum(result.verdict is Verdict.EQUAL for result in before_repair)
    total = f"{equal} of {_counted(len(results), 'table')} equal"
    notes = [f"Note: {gap}." for gap in sorted({r.behind for r in results if r.behind})]
    return "\n".join([f"{total}, {mended} after repair." if mended else f"{total}.", *notes])


def as_json(results: list[Result], before_repair: list[Result]) -> str:
    tables = [
        _plain(result) | ({} if first is result else {"before_repair": _plain(first)})
        for result, first in zip(results, before_repair, strict=True)
    ]
    return json.dumps({"equal": exit_code(results) == 0, "tables": tables}, indent=2)


def error_as_json(message: str) -> str:
    return json.dumps({"equal": False, "error": message}, indent=2)


def _plain(result: Result) -> dict[str, Any]:
    return {
        "table": str(result.table),
        "verdict": result.verdict,
        "note": result.note,
        "behind": result.behind,
        "rows": result.rows,
        "differing_rows": result.differing_rows,
        "complete": result.complete,
        "seconds": round(result.seconds, 3),
        "differences": [vars(difference) for difference in result.differences],
    }


def _summary(result: Result) -> str:
    note = f" ({result.note})" if result.note else ""
    match result.verdict:
        case Verdict.EQUAL:
            return f"equal, {_counted(result.rows, 'row')}{note}"
        case Verdict.DIFFERENT if result.differing_rows:
            at_least = "" if result.complete else "at least "
            return f"different in {at_least}{_counted(result.differing_rows, 'row')}{note}"
        case Verdict.DIFFERENT:
            return "different"
        case Verdict.COPYING:
            return f"being copied, so not compared{note}"
        case Verdict.HELD:
            return f"held, so not compared{note}"
        case Verdict.UNCHECKED:
            return f"could not be checked{note}"


def _sentence(difference: Difference) -> str:
    kind, column = difference.kind, difference.column
    mysql, clickhouse = difference.mysql, difference.clickhouse
    key = ", ".join(f"{name}={_value(value)}" for name, value in (difference.key or {}).items())
    match kind:
        case Fault.MISSING_TABLE:
            return "the target has no view of it"
        case Fault.EXTRA_TABLE:
            return "MySQL has no such table, or none that this user may read"
        case Fault.MISSING_ROW | Fault.EXTRA_ROW:
            return f"{key}: {kind}: MySQL has {mysql}, ClickHouse has {clickhouse}"
        case Fault.VALUE:
            return (
                f"{key}: {column}: MySQL has {_value(mysql)}, ClickHouse has {_value(clickhouse)}"
            )
        case _:
            subject = f"{column}: {kind}" if column else kind
            return f"{subject}: MySQL has {mysql or 'none'}; ClickHouse has {clickhouse or 'none'}"


def _value(value: object) -> str:
    return "NULL" if value is None else repr(value)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
