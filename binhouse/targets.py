"""Opens what an address names as the target of a sync."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from binhouse import folder
from binhouse.query import answer
from binhouse.query_socket import QueryServer
from changes.errors import Fatal
from storage.engine import Engine
from storage.store import Store
from views.keeper import ViewKeeper


def check_for_sync(destination: str) -> None:
    """Refuses without touching anything."""
    if "://" not in destination:
        folder.check_for_sync(Path(destination))
    elif not destination.startswith("kafka://"):
        raise Fatal("The target must be a folder or kafka://host:port/topic.")


def open_store(destination: str, stack: ExitStack) -> tuple[Store, Engine]:
    """As its one writer."""
    engine = folder.open_for_sync(Path(destination))
    queries = QueryServer(Path(destination), partial(answer, engine))

    def close_engine() -> None:
        queries.close()
        if queries.is_idle():  # Otherwise closing would wait for a reader; all is on disk anyway.
            engine.close()

    stack.callback(close_engine)
    return stack.enter_context(closing(Store(engine, ViewKeeper(engine)))), engine
