"""Opens what an address names as the target of a sync."""

import socket
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from binhouse import folder
from binhouse.query import answer
from binhouse.query_socket import QueryServer
from changes.errors import Fatal
from storage.engine import Engine
from storage.server import address
from storage.store import Store
from views.keeper import ViewKeeper


def check_for_sync(destination: str) -> None:
    """Refuses without touching anything."""
    if "://" not in destination:
        folder.check_for_sync(Path(destination))
    elif address.is_server(destination):
        address.parse(destination)
    elif not destination.startswith("kafka://"):
        raise Fatal(f"The target must be a folder, {address.FORM} or kafka://host:port/topic.")


def identity(destination: str) -> str:
    """The same for each run into one store, and free of secrets."""
    if not address.is_server(destination):
        return f"{socket.gethostname()}:{Path(destination).resolve()}"
    server = address.parse(destination)
    return f"{min(server.hosts)}/{server.name}"


def open_store(destination: str, stack: ExitStack) -> tuple[Store, Engine]:
    """As its one writer. On a server it becomes that, or is refused, in `Store.recover`."""
    opened = _open_server if address.is_server(destination) else _open_folder
    engine = opened(destination, stack)
    return stack.enter_context(closing(Store(engine, ViewKeeper(engine)))), engine


def _open_server(destination: str, stack: ExitStack) -> Engine:
    from storage.server.engine import Server

    return stack.enter_context(closing(Server(address.parse(destination))))


def _open_folder(destination: str, stack: ExitStack) -> Engine:
    engine = folder.open_for_sync(Path(destination))
    queries = QueryServer(Path(destination), partial(answer, engine))

    def close_engine() -> None:
        queries.close()
        if queries.is_idle():  # Otherwise closing would wait for a reader; all is on disk anyway.
            engine.close()

    stack.callback(close_engine)
    return engine
