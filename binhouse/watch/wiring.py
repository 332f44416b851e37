"""Starts what watches over one run of sync. All of it ends as the stack unwinds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from binhouse.query import answer, site_of
from binhouse.watch import surveys
from binhouse.watch.lag import Role
from binhouse.watch.monitor import Monitor
from binhouse.watch.posted import post
from changes.errors import Fatal, Unavailable
from storage.engine import Engine

if TYPE_CHECKING:
    from binhouse.config import Verify

_POST_SECONDS, _STORE_SECONDS, _SOURCE_SECONDS = 1, 5, 30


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
    def repeat(job: Callable[[], object], seconds: float, at_once: bool = False) -> None:
        repeated = surveys.Repeated(job, seconds, lambda: at_once or bool(monitor.standing))
        stack.callback(repeated.close)

    is_folder = "://" not in destination
    if is_folder:
        stack.enter_context(_posting(monitor, Path(destination)))
        repeat(lambda: post(Path(destination), monitor.report()), _POST_SECONDS, at_once=True)
    if engine and (listening or is_folder):
        repeat(partial(surveys.survey_store, monitor, engine), _STORE_SECONDS)
    if listening:
        survey = surveys.survey_topic if monitor.role is Role.APPLY else surveys.survey_mysql
        repeat(partial(survey, monitor, origin), _SOURCE_SECONDS)


def verify_in_background(
    monitor: Monitor,
    origin: str,
    destination: str,
    engine: Engine,
    pace: "Verify",
    stack: ExitStack,
) -> None:
    from binhouse.verify.background import BackgroundVerifier

    def start() -> None:
        if monitor.verifier is None:
            read, site = partial(answer, engine), site_of(destination)
            monitor.verifier = BackgroundVerifier(
                origin, read, site, pace.rows_per_second, pace.pause_minutes * 60
            )

    def may_begin() -> bool:
        """Tables that are not there yet would go unchecked for a whole pause."""
        return monitor.verifier is None and not monitor.report().not_ready

    stack.callback(lambda: monitor.verifier.close() if monitor.verifier else None)
    stack.enter_context(closing(surveys.Repeated(start, _SOURCE_SECONDS, may_begin)))


@contextmanager
def _posting(monitor: Monitor, folder: Path) -> Iterator[None]:
    post(folder, monitor.report())
    try:
        yield
    except (Fatal, Unavailable) as error:
        monitor.failed(error, "fatal")
        raise
    finally:
        report = monitor.report()
        report.running = False
        post(folder, report)
