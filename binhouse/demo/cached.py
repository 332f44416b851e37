"""Folders that are slow to make, made once for each user."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from changes.cache import cache_folder


def cached_folder(kind: str, recipe: Sequence[str], make: Callable[[Path], None]) -> Path:
    """The folder for `recipe`. The first call hands `make` an empty one to fill.

    It is filled in place, not renamed into place, because installed programs record their own
    path. A marker beside it, written last, tells a whole folder from an interrupted one.
    """
    digest = hashlib.sha256("\0".join(recipe).encode()).hexdigest()[:12]
    folder = cache_folder() / f"{kind}-{digest}"
    marker = folder.with_name(f"{folder.name}.whole")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (marker.exists() and folder.is_dir()):
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            marker.write_text("\n".join(recipe) + "\n")
    return folder
