"""Starts binhouse by forking a process that has done its imports, which saves a second each time.

It is a process of its own all the same: it runs the real command line and takes real signals.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from binhouse.demo.child import Child

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preload", __name__])


class WarmChild(Child):
    def __init__(self, arguments, log, prepare=None):
        """`prepare` is called in the new process before the command. It must pickle."""
        self._log = log
        log.touch()
        self.process = _Process(arguments, log, prepare)

    def kill(self):
        self.process.kill()
        self.process.wait()


class _Process:
    """As much of Popen as the tests use."""

    def __init__(self, arguments, log, prepare):
        self._forked = _FORKS.Process(
            target=_run, args=[arguments, log, dict(os.environ), Path.cwd(), prepare], daemon=True
        )
        self._forked.start()
        self.pid = self._forked.pid

    @property
    def returncode(self):
        return self._forked.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._forked.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("binhouse", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, log, environment, folder, prepare):
    from binhouse.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in 1, 2:
        os.dup2(output, stream)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.argv = ["binhouse", *arguments]
    if prepare:
        prepare()
    main()


def _end_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)
