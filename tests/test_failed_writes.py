"""chDB ignores a write that fails. Whichever it was, the folder must open as it stood before."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from changes.errors import Unavailable
from storage import disk
from storage.embedded import Embedded
from storage.engine import rows

TABLE = "`binhouse_data`.`t`"
WRITER = f"""
import resource, sys, time
from pathlib import Path
from storage.embedded import Embedded

engine, statement = Embedded(Path(sys.argv[1])), sys.argv[2]
engine.run(engine.site.create_database("binhouse_data"))
engine.run(engine.site.create_table("{TABLE}", "id Int32, v Int32", "ORDER BY id"))
for first in 0, 1000:
    engine.write("{TABLE}", f"INSERT INTO {TABLE} SELECT number, 1 FROM numbers({{first}}, 1000)")
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
engine.run(statement) if statement.startswith("CREATE") else engine.write("{TABLE}", statement)
time.sleep(20)
"""


@pytest.mark.parametrize(
    "statement",
    [
        f"OPTIMIZE TABLE {TABLE} FINAL",
        f"ALTER TABLE {TABLE} ADD COLUMN w Int32",
        pytest.param(f"ALTER TABLE {TABLE} MODIFY COLUMN v Int64", marks=pytest.mark.long),
        pytest.param(f"INSERT INTO {TABLE} VALUES (5000, 1)", marks=pytest.mark.long),
        pytest.param("CREATE VIEW binhouse_data.v AS SELECT 1", marks=pytest.mark.long),
    ],
    ids=lambda statement: statement.replace(f" {TABLE}", ""),
)
def test_the_process_ends_and_nothing_is_lost(tmp_path, statement):
    done = subprocess.run([sys.executable, "-c", WRITER, tmp_path, statement], capture_output=True)
    assert done.returncode == os.EX_IOERR and b"Check the disk" in done.stderr, done.stderr
    with closing(Embedded(tmp_path)) as engine:
        assert rows(engine, f"SELECT count(), sum(id), sum(v) FROM {TABLE}") == [
            (2000, sum(range(2000)), 2000)
        ]
        assert engine.select(f"SELECT * FROM {TABLE}").column_names == ["id", "v"]


def test_a_definition_that_is_cut_anywhere_gives_way_to_the_one_before(tmp_path):
    with closing(Embedded(tmp_path)) as engine:
        engine.run(engine.site.create_database("binhouse_data"))
        engine.run(engine.site.create_table(TABLE, "id Int32, v Int32", "ORDER BY id"))
        engine.write(TABLE, f"ALTER TABLE {TABLE} DELETE WHERE v = 1")
        for name, rest in {"sink": "(n Int32) ENGINE = Null", "counted": "AS numbers(3)"}.items():
            engine.run(f"CREATE TABLE binhouse_data.{name} {rest}")
    files = [*tmp_path.glob("metadata/binhouse_data.sql"), *tmp_path.glob("store/*/*/*.*")]
    files = [file for file in files if file.name != "format_version.txt"]
    assert len(files) == 5
    for file in files:
        whole, kept = file.read_bytes(), tmp_path / f"binhouse.before-alter.{file.name}"
        for length in range(len(whole)):
            file.write_bytes(whole[:length])
            kept.write_bytes(whole)
            disk.mend_definitions(tmp_path)
            assert file.read_bytes() == whole, whole[:length]
    disk.mend_definitions(tmp_path)
    assert all(file.exists() for file in files)


def test_a_view_that_is_cut_before_its_condition_is_not_kept(tmp_path):
    """What is left of it would be valid, and show other rows."""
    statement = f"CREATE VIEW binhouse_data.v AS SELECT id FROM {TABLE} WHERE v = 2"
    start = f"ATTACH VIEW _ UUID '{'0' * 36}'\n(\n    `id` Int32\n)\nAS SELECT id\n"
    length = len(f"{start}FROM binhouse_data.t\n")
    writer = WRITER.replace("(50, 50)", f"({length}, {length})")
    done = subprocess.run([sys.executable, "-c", writer, tmp_path, statement], capture_output=True)
    assert done.returncode == os.EX_IOERR, done.stderr
    with closing(Embedded(tmp_path)) as engine:
        names = "SELECT name FROM system.tables WHERE database = 'binhouse_data'"
        assert rows(engine, names) == [(b"t",)]


def test_nothing_is_written_while_room_is_short(tmp_path, monkeypatch):
    with closing(Embedded(tmp_path)) as engine:
        monkeypatch.setattr(disk, "LEAST_ROOM", 1 << 60)
        with pytest.raises(Unavailable, match="space left"):
            engine.run(engine.site.create_database("binhouse_data"))
