"""Starts what watches over one run of sync. All of it ends as the stack unwinds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from binhouse.query import answer, site_of
from binhouse.watch import surveys
from binhouse.watch.lag import Role
from binhouse.watch.monitor import Monitor
from binhouse.watch.posted import SUMMARY, TABLES, post
from binhouse.watch.report import Report
from changes.errors import Fatal, Unavailable
from storage.engine import Engine

if TYPE_CHECKING:
    from binhouse.config import Config


class _Pace(NamedTuple):
    """A job whose cost grows with the number of tables is done less often as it does."""

    seconds: float
    for_each_table: float = 0


_SUMMARY, _TABLES, _STORE, _SOURCE = _Pace(1), _Pace(1, 0.015), _Pace(5, 0.05), _Pace(30)


def role_of(origin: str, destination: str) -> Role:
    if origin.startswith("kafka://"):
        return Role.APPLY
    return Role.CAPTURE if destination.startswith("kafka://") else Role.DIRECT


def watch(
    monitor: Monitor,
    origin: str,
    destination: str,
    engine: Engine | None,
    listening: bool,
    stack: ExitStack,
) -> None:
    def repeat(job: Callable[[], object], pace: _Pace, at_once: bool = False) -> None:
        repeated = surveys.Repeated(
            job,
            lambda: pace.seconds + pace.for_each_table * monitor.table_count,
            lambda: at_once or bool(monitor.standing),
        )
        stack.callback(repeated.close)

    folder, is_folder = Path(destination), "://" not in destination
    if is_folder:
        stack.enter_context(_posting(monitor, folder))
        repeat(lambda: post(folder / SUMMARY, monitor.summary()), _SUMMARY, at_once=True)
        repeat(lambda: post(folder / TABLES, monitor.report()), _TABLES)
    if engine and (listening or is_folder):
        repeat(partial(surveys.survey_store, monitor, engine), _STORE)
    if listening:
        survey = surveys.survey_topic if monitor.role is Role.APPLY else surveys.survey_mysql
        repeat(partial(survey, monitor, origin), _SOURCE)


def verify_in_background(
    monitor: Monitor,
    origin: str,
    destination: str,
    engine: Engine,
    config: "Config",
    stack: ExitStack,
) -> None:
    from binhouse.verify.background import BackgroundVerifier

    def start() -> None:
        if monitor.verifier is None:
            read, site = partial(answer, engine), site_of(destination)
            pace = config.verify
            monitor.verifier = BackgroundVerifier(
                origin, read, site, pace.rows_per_second, pace.pause_minutes * 60, config.rules
            )

    def may_begin() -> bool:
        """Tables that are not there yet would go unchecked for a whole pause."""
        return monitor.verifier is None and not monitor.summary().not_ready

    stack.callback(lambda: monitor.verifier.close() if monitor.verifier else None)
    stack.enter_context(closing(surveys.Repeated(start, lambda: _SOURCE.seconds, may_begin)))


@contextmanager
def _posting(monitor: Monitor, folder: Path) -> Iterator[None]:
    def post_all(report: Report) -> None:
        for file in TABLES, SUMMARY:
            post(folder / file, report)

    post_all(monitor.report())
    try:
        yield
    except (Fatal, Unavailable) as error:
        monitor.failed(error, "fatal")
        raise
    finally:
        post_all(replace(monitor.report(), running=False))
