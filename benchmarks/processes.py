"""Runs a command, and says what it cost."""

import os
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from binhouse.demo.cached import cached_folder
from changes.errors import Fatal

BINHOUSE = (sys.executable, "-m", "binhouse")

_WATCH_SECONDS = 0.05
_LONGEST_SECONDS = 900


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float = 0
    peak_bytes: int = 0
    output: str = ""

    def without(self, start_up: "Cost") -> "Cost":
        return self._replace(
            seconds=self.seconds - start_up.seconds,
            cpu_seconds=self.cpu_seconds - start_up.cpu_seconds,
        )

    def figures(self) -> dict[str, float]:
        known = {"cpu_seconds": self.cpu_seconds, "peak_bytes": self.peak_bytes}
        return {"seconds": self.seconds, **(known if self.peak_bytes else {})}


def run(command: Sequence[object], folder: Path, env: dict[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began_at = time.perf_counter()
        with subprocess.Popen(
            [str(part) for part in command],
            cwd=folder,
            env=os.environ | (env or {}),
            stdout=output,
            stderr=errors,
        ) as process:
            try:
                peak = _peak_until_exit(process.pid)
                seconds, cpu = time.perf_counter() - began_at, cpu_seconds(process.pid)
            except BaseException:
                process.kill()
                raise
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            said = (output.read() + errors.read()).decode(errors="replace")[-4000:]
            raise Fatal(f"exited with code {process.returncode}: {said.strip()}")
        return Cost(seconds, cpu, peak, output.read().decode())


def _peak_until_exit(pid: int) -> int:
    """getrusage would not do: a child's peak begins at that of its parent."""
    handle, peak = os.pidfd_open(pid), 0
    deadline = time.monotonic() + _LONGEST_SECONDS
    try:
        while not select.select([handle], [], [], _WATCH_SECONDS)[0]:
            if time.monotonic() > deadline:
                raise Fatal(f"did not end within {_LONGEST_SECONDS} s")
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
                peak = int(found[1]) * 1024
    finally:
        os.close(handle)
    return peak


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def python_environment(name: str, *requirements: str) -> Path:
    """The programs of an environment that holds only `requirements`."""

    def install(folder: Path) -> None:
        run([sys.executable, "-m", "venv", folder], folder)
        run([folder / "bin" / "pip", "install", *requirements], folder)

    return cached_folder(name, requirements, install) / "bin"
