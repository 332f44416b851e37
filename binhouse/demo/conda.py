"""Programs from conda-forge, installed into the user's cache without root."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from binhouse.demo.cached import cached_folder
from changes.cache import cache_folder
from changes.errors import Fatal


def install(*specs: str) -> Path:
    """The prefix of an environment that holds `specs`, such as "mysql-server=8.4"."""
    return cached_folder("conda", sorted(specs), lambda prefix: _install(specs, prefix))


def _install(specs: Sequence[str], prefix: Path) -> None:
    try:
        asyncio.run(_solve_and_link(specs, prefix))
    except Exception as error:  # rattler's errors have no common base.
        raise Fatal(
            f"Could not install {' and '.join(specs)} from conda-forge: {error}. "
            "The first run needs the network."
        ) from error


async def _solve_and_link(specs: Sequence[str], prefix: Path) -> None:
    import rattler  # Slow to import, and not needed once the environment is cached.

    downloads = cache_folder() / "conda-downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
