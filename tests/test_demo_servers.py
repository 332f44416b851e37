"""Cached installs survive interruption, and throwaway servers end with their owner."""

import fcntl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from binhouse.demo.cached import cached_folder
from binhouse.demo.child import Child
from changes.errors import Fatal


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_an_interrupted_folder_is_made_again_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("kind", ["recipe"], interrupted)
    folder = cached_folder("kind", ["recipe"], lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_callers_at_the_same_time_make_a_folder_once():
    made = []

    def make(folder):
        made.append(folder)
        threading.Event().wait(0.2)  # Gives the others a chance to barge in.

    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: cached_folder("kind", ["recipe"], make), range(4)))
    assert made == list(folders)


def test_a_child_that_exits_early_is_reported_with_its_output(tmp_path):
    child = Child([sys.executable, "-c", "raise SystemExit('no such option')"], tmp_path / "log")
    with pytest.raises(Fatal, match=r"code 1 while waiting for a start:\nno such option"):
        child.wait_until(lambda: False, "a start")
    child.kill()


HOLDER = """
import fcntl, sys, time
lock = open(sys.argv[1], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
print("holding", flush=True)
time.sleep(120)
print("outlived its parent", flush=True)
"""
OWNER = """
import pathlib, sys
from binhouse.demo.child import Child
log, *command = sys.argv[1:]
child = Child(command, pathlib.Path(log))
child.process.wait()
"""


def test_a_child_ends_when_its_parent_is_killed(tmp_path):
    log, lock = tmp_path / "holder.log", tmp_path / "lock"
    log.touch()
    holder = [sys.executable, "-c", HOLDER, lock]
    owner = Child([sys.executable, "-c", OWNER, log, *holder], tmp_path / "owner.log")
    try:
        owner.wait_until(log.read_text, "the holder to start")
    finally:
        owner.kill()
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Granted when the holder has gone.
    assert log.read_text() == "holding\n"
