"""`binhouse query`: on a server, or through a running sync, or else on the folder itself."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from binhouse import query_socket
from binhouse.folder import is_store
from changes.errors import Fatal, InUse

if TYPE_CHECKING:
    from storage.engine import Reading
    from storage.site import Site

_PATIENCE_SECONDS = 30
_TRIES = 3

Reader = Callable[[str, str], Iterator[bytes]]
"""Takes SQL and the name of a format. Read each answer to its end before asking again."""


def run_query(target: str, sql: str, output_format: str) -> Iterator[bytes]:
    with open_reader(target) as read:
        yield from read(sql, output_format)


@contextmanager
def open_reader(target: str) -> Iterator[Reader]:
    with ExitStack() as stack:
        yield (_server_reader if "://" in target else _checked_folder_reader)(target, stack)


def site_of(target: str) -> "Site":
    """For the names of a store's databases, in SQL that is given to a `Reader`."""
    from storage.server import address
    from storage.site import Site

    if not address.is_server(target):
        return Site()
    server = address.parse(target)
    return Site(server.name, server.cluster)


def answer(engine: "Reading", sql: str, output_format: str) -> Iterator[bytes]:
    """A view that is replaced under a query refuses it; that query is run again."""
    from storage.engine import Rejected, reads_only
    from views.current import is_passing

    for tries_left in reversed(range(_TRIES)):
        begun = False
        try:
            for data in engine.user_query(sql, output_format):
                begun = True
                yield data
            return
        except Rejected as error:
            if begun or not (tries_left and reads_only(sql) and is_passing(str(error))):
                raise Fatal(str(error)) from None


def _server_reader(target: str, stack: ExitStack) -> Reader:
    from storage.server import address, engine

    if not address.is_server(target):
        raise Fatal(f"A query needs what sync stores into: a folder, or {address.FORM}")
    return partial(answer, stack.enter_context(closing(engine.Reader(address.parse(target)))))


def _checked_folder_reader(target: str, stack: ExitStack) -> Reader:
    folder = Path(target)
    try:
        if not is_store(folder):
            raise Fatal(
                f"There is no store in {folder}. Make one: binhouse sync mysql://… {folder}"
            )
        return _folder_reader(folder, stack)
    except PermissionError:
        raise query_socket.not_the_owner(folder) from None


def _folder_reader(folder: Path, stack: ExitStack) -> Reader:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not query_socket.is_served(folder):
        # The engine takes a moment to load, which a query through the socket is spared.
        from storage.embedded import Embedded

        try:
            return partial(answer, stack.enter_context(closing(Embedded(folder))))
        except InUse:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    return partial(query_socket.ask, folder)
