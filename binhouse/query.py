"""`binhouse query`: through a running sync if there is one, else on the folder itself."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from binhouse import query_socket
from binhouse.folder import is_store
from changes.errors import Fatal

if TYPE_CHECKING:
    from storage.engine import Engine

_PATIENCE_SECONDS = 30
_TRIES = 3

Reader = Callable[[str, str], Iterator[bytes]]
"""Takes SQL and the name of a format. Read each answer to its end before asking again."""


def run_query(target: str, sql: str, output_format: str) -> Iterator[bytes]:
    with open_reader(target) as read:
        yield from read(sql, output_format)


@contextmanager
def open_reader(target: str) -> Iterator[Reader]:
    if "://" in target:
        raise Fatal("A query needs the folder that sync writes to, not an address.")
    folder = Path(target)
    with ExitStack() as stack:
        try:
            if not is_store(folder):
                raise Fatal(
                    f"There is no store in {folder}. Make one: binhouse sync mysql://… {folder}"
                )
            reader = _folder_reader(folder, stack)
        except PermissionError:
            raise query_socket.not_the_owner(folder) from None
        yield reader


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


def _folder_reader(folder: Path, stack: ExitStack) -> Reader:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not query_socket.is_served(folder):
        # The engine takes a moment to load, which a query through the socket is spared.
        from storage.embedded import Embedded, InUse

        try:
            return partial(answer, stack.enter_context(closing(Embedded(folder))))
        except InUse:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    return partial(query_socket.ask, folder)
