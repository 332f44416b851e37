"""Keeps Python from work that a run of sync has no use for."""

import atexit
import gc
import sys
from importlib.abc import MetaPathFinder


class _NoPandas(MetaPathFinder):
    def find_spec(self, fullname: str, *_: object, **__: object) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("sync does without pandas", name=fullname)


def lighten() -> None:
    # Numba's modules are many objects and no garbage. Walking them doubles a short run's time.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    # chDB installs pandas, and Arrow would import it for its first array, to see if that is one.
    sys.meta_path.insert(0, _NoPandas())
