"""A background process that cannot outlive the one that started it."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from changes.errors import Fatal

# Its input ends when the parent closes the pipe or dies, however it dies. It then kills its own
# process group, so no stale process id is ever signalled.
_WATCHDOG = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]


class Child:
    """Runs `command` with its output appended to `log`.

    It has a process group of its own, so Ctrl-C reaches only the parent, which decides the order
    in which things stop.
    """

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self._log = log
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                process_group=self._watchdog.pid,
            )

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], bool], what: str, seconds: float = 180) -> None:
        """Poll `ready`, failing with the end of the log if the process exits or time runs out."""
        deadline = time.monotonic() + seconds
        while not ready():
            if (code := self.process.poll()) is not None:
                problem = f"The process exited with code {code}"
            elif time.monotonic() > deadline:
                problem = f"Gave up after {seconds:g} s"
            else:
                time.sleep(0.05)
                continue
            raise Fatal(f"{problem} while waiting for {what}:\n{self.output()[-4000:]}")

    def stop(self, seconds: float = 60) -> int:
        """SIGTERM, and SIGKILL if that takes too long. Returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()
        finally:
            self.kill()

    def kill(self) -> None:
        """SIGKILL, for the process and whatever it started. Harmless once it has ended."""
        self.process.kill()
        self.process.wait()
        if self._watchdog.returncode is None:
            self._watchdog.communicate(b"\n")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
