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


def test_nothing_is_written_while_room_is_short(tmp_path, monkeypatch):
    with closing(Embedded(tmp_path)) as engine:
        monkeypatch.setattr(disk, "LEAST_ROOM", 1 << 60)
        with pytest.raises(Unavailable, match="space left"):
            engine.run(engine.site.create_database("binhouse_data"))
