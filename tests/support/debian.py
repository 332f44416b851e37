"""Debian's packages, unpacked into the user's cache without root. Needs apt-get and dpkg-deb."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from binhouse.demo.cached import cached_folder

MULTIARCH = sysconfig.get_config_var("MULTIARCH")


def unpack(*packages) -> Path:
    """A root folder with `packages`, and whatever they need that this system lacks."""
    return cached_folder("debian", sorted(packages), lambda root: _unpack(packages, root))


def environment(root) -> dict[str, str]:
    """What the programs under `root` need in order to find their libraries."""
    perl = [*root.glob(f"usr/lib/{MULTIARCH}/perl5/*"), root / "usr/share/perl5"]
    return {
        "LD_LIBRARY_PATH": str(root / "usr/lib" / MULTIARCH),
        "MARIADB_PLUGIN_DIR": str(root / "usr/lib" / MULTIARCH / "libmariadb3/plugin"),
        "PERL5LIB": ":".join(map(str, perl)),
    }


def _unpack(packages, root):
    apt = root / "apt"
    for folder in "lists/partial", "archives/partial":
        (apt / folder).mkdir(parents=True)
    apt_get = ["apt-get", "--quiet", "--yes"]
    for option in f"Dir::State::Lists={apt}/lists", f"Dir::Cache={apt}", "Debug::NoLocking=1":
        apt_get += ["--option", option]
    download = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
    _check([*apt_get, "update"])
    _check([*apt_get, *download, *packages])
    for package in apt.glob("archives/*.deb"):
        _check(["dpkg-deb", "--extract", package, root])
    shutil.rmtree(apt)


def _check(command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}"
