"""Run binhouse as a user does, in a process of its own, and read what it has stored."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import chdb

from binhouse.demo.child import Child
from changes.errors import Fatal, Unavailable
from tests.support.compare import differences, json_rows
from tests.support.warm import WarmChild

BINHOUSE = (sys.executable, "-m", "binhouse")

# Only a hang should reach this. It allows for compiling the kernels on a busy machine.
PATIENCE = 300


def run(*arguments, **options) -> subprocess.CompletedProcess:
    """Run any command, whether or not it succeeds."""
    command = [*BINHOUSE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def sync_once(source, target, *options) -> str:
    """Returns the log."""
    with Sync(source, target, "--once", *options) as sync:
        code = sync.process.wait(PATIENCE)
        assert code == 0, f"sync exited with code {code}"
        return sync.log()


def query(target, sql) -> list[list]:
    """The rows that `binhouse query` prints."""
    done = run("query", target, sql, "--format", "JSONCompactEachRow")
    assert done.returncode == 0, done.stderr
    return json_rows(done.stdout.encode())


@contextmanager
def plain_chdb(store):
    """A query function for a folder that no sync holds, with no product code in between."""
    connection = chdb.connect(str(store))
    try:
        yield lambda sql: json_rows(connection.query(sql, "JSONCompactEachRow").bytes())
    finally:
        connection.close()


class Sync:
    """`binhouse sync` in the background. A failure inside the `with` block shows its log."""

    def __init__(self, source, target, *options, env=None, prepare=None):
        self.target = str(target)
        self._arguments = ["sync", source, self.target, *map(str, options)]
        self._env, self._prepare = env, prepare

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="binhouse-log-")
        self.start()
        return self

    def __exit__(self, kind, error, traceback):
        self.kill()
        if error:
            error.add_note(f"The log of sync:\n{self.log()[-8000:]}")
        self._folder.cleanup()

    def start(self):
        """Start again after `stop` or `kill`."""
        log = Path(self._folder.name, "sync.log")
        self._earlier_starts = log.read_text().count("following") if log.exists() else 0
        if self._env is None:
            self._child = WarmChild(self._arguments, log, self._prepare)
        else:
            self._child = Child([*BINHOUSE, *self._arguments], log, self._env)
        self.process = self._child.process

    def stop(self):
        """SIGTERM, which must end it cleanly."""
        code = self._child.stop()
        assert code == 0, f"sync exited with code {code}"

    def kill(self):
        self._child.kill()

    def log(self) -> str:
        """What every run so far has printed."""
        return self._child.output()

    def query(self, sql) -> list[list]:
        """What `binhouse query` would print, without the cost of starting a process."""
        from binhouse.query import run_query

        return json_rows(b"".join(run_query(self.target, sql, "JSONCompactEachRow")))

    def wait_until(self, ready, what="a condition", seconds=PATIENCE):
        """Poll `ready`, failing at once if sync exits."""
        self._child.wait_until(ready, what, seconds)

    def wait_until_following(self):
        """For a sync from MySQL: until this run has opened its target and its binlog."""
        self.wait_until(lambda: self.log().count("following") > self._earlier_starts, "its start")

    def wait_until_equal(self, server, database, seconds=120):
        found = []

        def equal():
            try:
                found[:] = differences(server, database, self.query)
            except (Fatal, Unavailable) as error:  # No store yet, or a view is being replaced.
                found[:] = [str(error)]
            return not found

        try:
            self.wait_until(equal, "the views to equal MySQL", seconds)
        except Fatal as error:
            error.add_note("\n".join(found))
            raise
