"""A store that is a folder: who may open it, and when."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from binhouse.query_socket import is_served
from changes.errors import Fatal, InUse

if TYPE_CHECKING:
    from storage.embedded import Embedded

_MARKER = "binhouse.lock"
_PATIENCE_SECONDS = 10


def is_store(folder: Path) -> bool:
    return (folder / _MARKER).exists() or (folder / "metadata").is_dir()


def check_for_sync(folder: Path) -> None:
    """Refuses without touching anything."""
    try:
        if folder.exists() and not folder.is_dir():
            raise Fatal(f"{folder} is a file. The target must be a folder.")
        strangers = folder.is_dir() and {p.name for p in folder.iterdir()} - {"lost+found"}
        if strangers and not is_store(folder):
            raise Fatal(f"{folder} is neither empty nor a store. Name a new or an empty folder.")
    except OSError as error:
        raise _unusable(folder, error) from None
    if is_served(folder):
        raise InUse(f"The store {folder} is in use by another binhouse sync. Stop that one first.")


def open_for_sync(folder: Path) -> "Embedded":
    """Waits a little for a `binhouse query` that has it open."""
    from storage.embedded import Embedded

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return Embedded(folder)
        except InUse:
            check_for_sync(folder)
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        except OSError as error:
            raise _unusable(folder, error) from None


def _unusable(folder: Path, error: OSError) -> Fatal:
    return Fatal(
        f"Cannot use {folder} as the store: {error.strerror}. Name a folder you can write."
    )
