"""Runs what the guard admits, each statement in a session of its own and within limits."""

import json
import os
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from binhouse.query_port import guard
from binhouse.query_port.guard import Guard, Node, Refused
from storage import sql
from storage.embedded import STREAMABLE, Embedded
from storage.engine import failure
from views.current import is_passing

LONGEST_STATEMENT = 1 << 20

_AT_ONCE = 4
_TRIES = 3
_WATCH_SECONDS = 0.25
_MOST_HELD_BYTES = 256 << 20
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_LIMITS = {
    "implicit_select": 0,
    "allow_introspection_functions": 0,
    "max_query_size": 3 * LONGEST_STATEMENT,  # It is parsed from hex.
    "max_execution_time": 300,
    # Readers share the process with sync, and the disk with the store.
    "max_memory_usage": min(2 << 30, _MEMORY // (2 * _AT_ONCE)),
    "max_bytes_ratio_before_external_group_by": 0,
    "max_bytes_ratio_before_external_sort": 0,
    "max_bytes_ratio_before_external_join": 0,
}

_ABOUT_A_TABLE = re.compile(
    r"\s*(?P<verb>DESC(?:RIBE)?|EXISTS|SHOW\s+CREATE)(?:\s+(?:TABLE|VIEW))?\b(?P<rest>.*)",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)


class Statement(NamedTuple):
    sql: str
    default_format: str
    database: str
    settings: Mapping[str, str]
    parameters: Mapping[str, str]


class Sessions:
    """Errors are `Refused`, or the engine's own `RuntimeError`."""

    def __init__(self, engine: Embedded) -> None:
        self._engine, self._seats = engine, threading.Semaphore(_AT_ONCE)
        self._closed = False

    def close(self) -> None:
        """Ends the statements that are running, as the engine cannot close under them."""
        self._closed = True
        for _ in range(_AT_ONCE):
            self._seats.acquire()
        self._seats.release(_AT_ONCE)

    def answer(
        self, statement: Statement, has_left: Callable[[], bool]
    ) -> Generator[tuple[str, bytes], None, None]:
        """The pieces of the answer, at least one, each with the name of its format."""
        with self._session(has_left) as session:
            text, output_format, streams = self._admit(session, statement)
            arguments = text, output_format, dict(statement.parameters) or None
            for tries_left in reversed(range(_TRIES)):
                begun = False
                try:
                    if not streams:
                        yield output_format, session.query(*arguments).bytes()
                        return
                    with session.send_query(*arguments) as blocks:
                        for block in blocks:
                            begun = True
                            yield output_format, block.bytes()
                    yield output_format, b""
                    return
                except RuntimeError as error:
                    if begun or not (tries_left and is_passing(str(failure(str(error))))):
                        raise

    @contextmanager
    def _session(self, has_left: Callable[[], bool]) -> Iterator[Any]:
        done = threading.Event()

        def end_if_unwanted() -> None:
            while not done.wait(_WATCH_SECONDS):
                if self._closed or has_left():
                    session.interrupt()

        with self._seats:
            if self._closed:
                raise RuntimeError("Code: 236. DB::Exception: sync is stopping. (ABORTED)")
            with closing(self._engine.session()) as session, ThreadPoolExecutor(1) as watcher:
                watcher.submit(end_if_unwanted)
                try:
                    yield session
                finally:
                    done.set()

    def _admit(self, session: Any, statement: Statement) -> tuple[str, str, bool]:
        """Readies the session. Returns what to run, the format, and whether to stream it."""
        database = guard.HOME if statement.database in ("", "default") else statement.database
        guard.check_database(database)
        guard.check_format(statement.default_format)
        for name in statement.settings:
            guard.check_setting(name)
        session.query(f"USE {sql.name(database)}")
        session.query(f"SET {sql.assignments(_LIMITS)}")
        text, judged = _to_run_and_to_judge(statement.sql)
        tree = _parse(session, judged)
        self._guard.check(tree, statement.parameters)
        output_format = tree.get("format_ast", {}).get("name", statement.default_format)
        streams = (
            output_format.lower() in STREAMABLE
            and text == judged
            and tree["type"] == "SelectWithUnionQuery"
            and not any(node.get("group_by_with_totals") for node in guard.nodes(tree))
        )
        held = {"max_result_bytes": 0 if streams else _MOST_HELD_BYTES}
        session.query(f"SET {sql.assignments({**statement.settings, **held, 'readonly': 2})}")
        return text, output_format, streams

    @cached_property
    def _guard(self) -> Guard:
        with closing(self._engine.session()) as session:
            columns = "name, alias_to, categories, higher_order"
            functions = _rows(session, f"SELECT {columns} FROM system.functions")
            of_tables = _rows(session, "SELECT name FROM system.table_functions")
        return Guard((guard.Function(*row) for row in functions), (name for (name,) in of_tables))


def _to_run_and_to_judge(text: str) -> tuple[str, str]:
    """The engine gives no tree for DESCRIBE and the like, so their table is judged in a SELECT.

    The word TABLE is always put in, or a word that was judged as a name could run as a keyword.
    """
    if not (about := _ABOUT_A_TABLE.match(text)):
        return text, text
    verb, rest = about.groups()
    if re.match(r"\s*SELECT\s", rest, re.IGNORECASE | re.ASCII):
        return f"{verb} {rest}", rest
    return f"{verb} TABLE {rest}", f"SELECT * FROM {rest}"


def _parse(session: Any, text: str) -> Node:
    """A tree that prints as its statement does has left nothing out."""
    try:
        [(tree, is_whole)] = _rows(
            session,
            f"WITH materialize({sql.hex_bytes(text.encode())}) AS text"
            " SELECT parseQueryToJSON(text) AS tree,"
            " formatQuerySingleLine(formatQueryFromJSON(tree)) = formatQuerySingleLine(text)",
        )
    except RuntimeError as error:
        if "JSON serialization" not in str(error):
            raise RuntimeError(re.sub(r"(?s): while executing .*", "", str(error))) from None
        is_whole = False
    if not is_whole:
        raise Refused("a statement of that kind")
    try:
        parsed: Node = json.loads(tree)
    except RecursionError:
        raise Refused("a statement that is nested so deeply") from None
    return parsed


def _rows(session: Any, select: str) -> list[list[Any]]:
    lines = session.query(select, "JSONCompactEachRow").bytes().splitlines()
    return [json.loads(line.decode(errors="replace")) for line in lines]
