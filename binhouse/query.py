"""`binhouse query`: through a running sync if there is one, else on the folder itself."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from binhouse import query_socket
from binhouse.folder import is_store
from changes.errors import Fatal

if TYPE_CHECKING:
    from storage.engine import Engine

_PATIENCE_SECONDS = 30
_TRIES = 3


def run_query(target: str, sql: str, output_format: str) -> Iterator[bytes]:
    if "://" in target:
        raise Fatal("A query needs the folder that sync writes to, not an address.")
    folder = Path(target)
    try:
        if not is_store(folder):
            raise Fatal(
                f"There is no store in {folder}. Make one: binhouse sync mysql://… {folder}"
            )
        yield from _query_folder(folder, sql, output_format)
    except PermissionError:
        raise Fatal(f"Only its owner can open the store {folder}. Run this as that user.") from None


def answer(engine: "Engine", sql: str, output_format: str) -> Iterator[bytes]:
    """A view that is replaced under a query refuses it; that query is run again."""
    from storage.engine import Rejected
    from views.current import is_passing

    for tries_left in reversed(range(_TRIES)):
        begun = False
        try:
            for data in engine.user_query(sql, output_format):
                begun = True
                yield data
            return
        except Rejected as error:
            reads_only = sql.lstrip().upper().startswith(
                ("SELECT", "WITH")
            ) and ";" not in sql.rstrip("; \n")
            if begun or not (tries_left and reads_only and is_passing(str(error))):
                raise Fatal(str(error)) from None


def _query_folder(folder: Path, sql: str, output_format: str) -> Iterator[bytes]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (connection := query_socket.connect(folder)):
        # The engine takes a moment to load, which a query through the socket is spared.
        from storage.embedded import Embedded, InUse

        try:
            engine = Embedded(folder)
        except InUse:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
            continue
        with closing(engine):
            yield from answer(engine, sql, output_format)
        return
    yield from query_socket.ask(connection, sql, output_format)
