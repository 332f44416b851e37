"""What a power loss at any moment would leave, told from the order of sync's system calls."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import debian
from tests.support.bank import open_bank, transfers
from tests.support.compare import assert_equal
from tests.support.service import PATIENCE, plain_chdb, sync_once

CALLS = "write,pwrite64,writev,fsync,fdatasync,rename,renameat,renameat2"
PART = re.compile(r"(\w+?)_(\d+)_(\d+)_(\d+)(?:_(\d+))?")

# The real command line. It goes on for some folds, and until a merge's sources are gone.
SYNC = """
import os, signal, sys, time
from binhouse.cli import main
from storage import site, stored_table
from storage.engine import rows

if sys.argv.pop() == "careless":
    site.DURABLE.update({name: 0 for name in site.DURABLE if "fsync" in name})
drop_slots, folds = stored_table.drop_slots, []

def counted(engine, stored, slots):
    drop_slots(engine, stored, slots)
    folds.append(stored)
    if len(folds) == 4:
        engine.run(f"OPTIMIZE TABLE {engine.site.table(stored)} PARTITION 0 FINAL")
        merged = f"table = '{stored}' AND partition_id = '0' AND _state != 'Active'"
        while rows(engine, f"SELECT 1 FROM system.parts WHERE {merged}"):
            engine.run(f"SYSTEM START CLEANUP {engine.site.table(stored)}")
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

stored_table.drop_slots = counted
main()
"""


def completed_calls(trace):
    """Each call that succeeded, at the moment it returned, with the paths that it names."""
    begun = {}
    for line in trace.read_text(errors="replace").splitlines():
        thread, text = line.split(maxsplit=1)
        if text.endswith("<unfinished ...>"):
            begun[thread] = text
            continue
        if text.startswith("<..."):
            text = begun.pop(thread, "") + text
        if (call := re.match(r"(\w+)\((?:\d+<(.*?)>)?", text)) and re.search(r"= \d+$", text):
            paths = re.findall(r'"(.*?)"', text) if "rename" in call[1] else [call[2]]
            yield call[1], [Path(path) for path in paths]


class Disk:
    """Follows which parts would survive, and notes each step that relied on one that would not."""

    def __init__(self, commits):
        self._commits = commits
        self._unsynced = set()
        """Files, and folders whose entries have changed."""
        self._unlisted = set()
        """Parts whose new name is not yet safe in their table's folder."""
        self._origins, self._folding = {}, set()
        self.checked, self.broken = Counter(), Counter()

    def follow(self, call, paths):
        if "sync" in call:
            self._unsynced.discard(paths[0])
            self._unlisted -= {part for part in self._unlisted if part.parent == paths[0]}
        elif "write" in call:
            self._unsynced |= {paths[0], paths[0].parent}
        elif paths[0].name.endswith(".sql.tmp"):
            self._check("a definition before its use", paths[0] not in self._unsynced)
        elif paths[1].name.startswith("delete_tmp_"):
            self._remove(paths[0])
        elif origin := re.match(r"tmp_(insert|merge|mut|empty)_", paths[0].name):
            self._add(*paths, origin[1])

    def _add(self, old, part, origin):
        self._unsynced = {
            part / path.relative_to(old) if path.is_relative_to(old) else path
            for path in self._unsynced
        }
        self._unlisted.add(part)
        inserted = [other for other, made in self._origins.items() if made == "insert"]
        if origin == "insert" and part.parent == self._commits:
            # A fold may be under way: its rows are still in their slot.
            covered = (p for p in inserted if p.parent not in self._folding or p.name[:2] != "0_")
            self._check("rows before their commit", all(map(self._is_safe, covered)))
        elif origin == "empty":
            folded = (p for p in inserted if p.parent == part.parent and p.name[:2] == "0_")
            self._check("a fold before its slot is dropped", all(map(self._is_safe, folded)))
        elif origin == "insert" and not part.name.startswith(("0_", "all_")):
            self._folding.add(part.parent)
        self._origins[part] = origin

    def _remove(self, part):
        self._origins.pop(part, None)
        heirs = [other for other in self._origins if _covers(other, part)]
        if any(self._origins[heir] in ("merge", "mut") for heir in heirs):
            self._check("a merge before its sources go", any(map(self._is_safe, heirs)))

    def _is_safe(self, part):
        unsynced = any(path.is_relative_to(part) for path in self._unsynced)
        return not unsynced and part not in self._unlisted

    def _check(self, rule, holds):
        self.checked[rule] += 1
        if not holds:
            self.broken[rule] += 1


def _covers(part, other):
    (partition, first, last), (its_partition, its_first, its_last) = (
        PART.fullmatch(each.name).group(1, 2, 3) for each in (part, other)
    )
    within = int(first) <= int(its_first) and int(its_last) <= int(last)
    return part.parent == other.parent and partition == its_partition and within


def traced(mysql, database, folder, manner):
    tools = debian.unpack("strace")
    open_bank(mysql, database)
    store, trace = folder.resolve() / "store", folder / "trace"
    strace = [tools / "usr/bin/strace", "-fyqq", "-s0", "--seccomp-bpf", f"--trace={CALLS}"]
    sync = [sys.executable, "-c", SYNC, "sync", mysql.url(database), store, manner]
    with transfers(mysql, database, pause=0.05):
        subprocess.run(
            [*strace, "-o", trace, *sync],
            env=os.environ | debian.environment(tools),
            check=True,
            timeout=PATIENCE,
        )
    disk = Disk(commits_folder(store))
    for call, paths in completed_calls(trace):
        disk.follow(call, paths)
    return disk


def commits_folder(store):
    with plain_chdb(store) as query:
        [[path]] = query("SELECT data_paths[1] FROM system.tables WHERE name = 'commits'")
    return Path(path)


@pytest.mark.long
def test_nothing_relies_on_what_is_not_yet_on_disk(mysql, database, tmp_path):
    disk = traced(mysql, database, tmp_path, "careful")
    assert len(disk.checked) == 4, disk.checked
    assert not disk.broken


@pytest.mark.long
def test_it_would_with_the_engines_defaults(mysql, database, tmp_path):
    assert len(traced(mysql, database, tmp_path, "careless").broken) == 3


def test_a_commit_that_had_its_name_and_not_its_bytes_is_taken_back(mysql, database, tmp_path):
    """An insert renames its part first, and syncs its files after."""
    mysql.run(b"CREATE TABLE t (v INT); INSERT INTO t VALUES (1)", database)
    sync_once(mysql.url(database), tmp_path)
    commits = commits_folder(tmp_path)
    torn = shutil.copytree(next(commits.glob("all_*")), commits / "all_999_999_1")
    for file in torn.iterdir():
        file.write_bytes(b"")
    mysql.run(b"INSERT INTO t VALUES (1)", database)
    sync_once(mysql.url(database), tmp_path)
    with plain_chdb(tmp_path) as query:
        assert_equal(mysql, database, query)
