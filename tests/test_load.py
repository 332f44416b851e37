"""`binhouse load`: all of a load or none, and no value other than the file's."""

import gzip
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from binhouse import targets
from binhouse.load import run_load
from changes.errors import Fatal
from storage.loads import csv_file, table
from storage.loads.files import Dialect
from storage.loads.table import Mode
from tests.support import debian
from tests.support.clickhouse_servers import Front, any_server, new_name, querying
from tests.support.service import BINHOUSE, PATIENCE, plain_chdb, run

RATES = (
    "(id UInt8, name String, rate Decimal(5, 2), day Date, at Nullable(DateTime('UTC')),"
    " origin String DEFAULT 'file') ENGINE = MergeTree PARTITION BY toYear(day) ORDER BY id"
    " SETTINGS non_replicated_deduplication_window = 10"
)
HEADER = "id,name,rate,day,at\n"
CLEAN = HEADER + '1,"Zoë, ""Z""",0.29,2024-01-31,2024-01-31T10:00:00+02:00\n2,007,3,2024-02-29,\n'
ROWS = [
    [1, 'Zoë, "Z"', 0.29, "2024-01-31", "2024-01-31 08:00:00", "file"],
    [2, "007", 3, "2024-02-29", None, "file"],
]
OLD = [9, "old", 1, "2023-01-01", None, "file"]


class Own:
    """A database of the user's, with the table `t`."""

    def __init__(self, target, folder):
        self.target, self.folder, self.database = target, folder, new_name()
        self.query("CREATE DATABASE $db")
        self.query(f"CREATE TABLE $db.t {RATES}")
        self.query("INSERT INTO $db.t (id, name, rate, day) VALUES (9, 'old', 1, '2023-01-01')")

    def query(self, sql):
        with querying(self.target) as query:
            return query(sql.replace("$db", self.database))

    def rows(self, name="t"):
        return self.query(f"SELECT * FROM $db.{name} ORDER BY 1")

    def load(self, *contents, mode=Mode.APPEND, into="$db.t", suffix=".csv", **dialect):
        paths = [self.folder / f"{{rates}} {n}{suffix}" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        run_load(self.target, into.replace("$db", self.database), paths, mode, Dialect(**dialect))

    def assert_refuses(self, message, *contents, **options):
        with pytest.raises(Fatal) as refusal:
            self.load(*contents, **options)
        assert message in str(refusal.value)
        assert self.rows() == [OLD]
        assert self.query("SHOW TABLES FROM $db LIKE '%load%'") == []


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


@pytest.fixture(autouse=True)
def spare_the_disk(monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)


class TestOnEachTarget:
    @pytest.fixture(
        scope="class", params=["folder", pytest.param("server", marks=pytest.mark.long)]
    )
    @classmethod
    def target(cls, request, tmp_path_factory):
        """The folder is held and served, as by a running sync."""
        with ExitStack() as stack:
            if request.param == "server":
                yield stack.enter_context(any_server(Front())).url(new_name())
            else:
                folder = str(tmp_path_factory.mktemp("loads") / "store")
                targets.open_store(folder, stack)
                yield folder

    @pytest.fixture
    def own(self, target, tmp_path):
        return Own(target, tmp_path)

    def test_each_mode(self, own):
        own.load(CLEAN)
        own.load(CLEAN)
        assert own.rows() == [ROWS[0], ROWS[0], ROWS[1], ROWS[1], OLD]
        own.load(CLEAN, mode=Mode.REPLACE_PARTITION)
        assert own.rows() == [*ROWS, OLD]
        own.load(CLEAN, HEADER + "3,,0,2025-01-01,", mode=Mode.REPLACE)
        assert own.rows() == [*ROWS, [3, "", 0, "2025-01-01", None, "file"]]
        assert own.query("SHOW TABLES FROM $db") == [["t"]]

    @pytest.mark.parametrize("largest_block", [1 << 30, 0])
    def test_an_append_is_one_part(self, own, monkeypatch, largest_block):
        monkeypatch.setattr(table, "LARGEST_BLOCK_BYTES", largest_block)
        own.query("CREATE TABLE $db.n (n UInt32) ENGINE = MergeTree ORDER BY tuple()")
        own.query("SYSTEM STOP MERGES $db.n")
        numbers = parquet(n=pa.array(range(600_000), pa.uint32()))
        own.load(numbers, numbers, into="$db.n", suffix=".parquet")
        assert own.query("SELECT count(), uniq(_part) FROM $db.n") == [[1_200_000, 1]]

    def test_files_as_people_save_them(self, own, monkeypatch):
        monkeypatch.setattr(csv_file, "_BATCH_FIELDS", 1)
        headless = CLEAN.removeprefix(HEADER).replace("\n", ",file\n")
        for content, options in [
            ("\ufeff" + CLEAN.replace("\n", "\r\n\r\n") + ",,,,\r\n", {}),
            (CLEAN.replace("\n", "\r").replace("id,name", " ID ,Name"), {}),
            (CLEAN.replace(",", ", ").replace("ë, ", "ë,").replace("\n2", "\n \n2.0"), {}),
            (CLEAN.replace(",", ";").replace("Zoë;", "Zoë,"), {"delimiter": ";"}),
            (gzip.compress(headless.encode()), {"suffix": ".CSV.gz", "has_header": False}),
        ]:
            own.load(content, mode=Mode.REPLACE, **options)
            assert own.rows() == ROWS

    def test_other_formats(self, own):
        typed = parquet(name=["007"], id=[2], rate=[Decimal(3)], day=[date(2024, 2, 29)])
        for suffix, content in {
            ".parquet": typed,
            ".tsv": "\ufeffid\tname\trate\tday\r\n2\t007\t3.000\t2024-02-29\r\n",
            ".jsonl": '{"id": 2, "name": "007", "rate": 3.0, "day": "2024-02-29", "at": null}',
        }.items():
            own.load(content, mode=Mode.REPLACE, suffix=suffix)
            assert own.rows() == ROWS[1:]

    def test_a_missing_table_is_made_with_types_that_lose_nothing(self, own):
        own.load(CLEAN, "name,id,rate,day,at\n1,3,1.125,2024-01-01,", into="$db.new")
        assert [row[1] for row in own.query("DESCRIBE $db.new")] == [
            "Int64",
            "String",
            "Decimal(38, 3)",
            "Date32",
            "Nullable(DateTime64(6, 'UTC'))",
        ]
        assert own.rows("new")[1] == ROWS[1][:5]
        for mode in Mode:
            own.load(parquet(n=[[1, 2]]), into=own.database, suffix=".parquet", mode=mode)
        assert own.query("SELECT n FROM default.$db") == [[[1, 2]]]

    def test_a_bad_file_changes_nothing(self, own):
        for line, message in {
            "300,a,1,2024-01-01,": "line 4: id is UInt8, which cannot hold '300'",
            "3,a,1.234,2024-01-01,": "cannot hold '1.234'",
            "3,a,1000,2024-01-01,": "cannot hold '1000'",
            "3,a,1,2024-02-30,": "cannot hold '2024-02-30'",
            "3,a,1,01/02/2024,": "Write it as 2024-01-31.",
            "3,a,1,2024-01-01,1960-01-01 00:00:00": "cannot hold '1960",
            "3,a,,2024-01-01,": "line 4: rate needs a value",
            "3,a,1": "line 4: it has 3 fields",
            '3,a,1,2024-01-01,"\n4,b': "line 4: unexpected end of data",
        }.items():
            own.assert_refuses(message, CLEAN, CLEAN + line, mode=Mode.REPLACE)
        own.assert_refuses("not UTF-8 at line 2", CLEAN.encode("cp1252"))
        own.assert_refuses("Did you mean name", CLEAN.replace("name", "nmae"))
        own.assert_refuses("--delimiter ';'", CLEAN.replace(",", ";"))
        own.assert_refuses("lacks the column name", "id\n1")
        own.assert_refuses("have no rows", HEADER, mode=Mode.REPLACE)
        own.assert_refuses("--format", CLEAN, suffix=".txt")
        own.assert_refuses("Cannot read", CLEAN, suffix=".parquet")
        wide = parquet(id=[1, 256], name=["a", "b"], rate=[0.29, 0.0], day=[date(2024, 1, 1)] * 2)
        own.assert_refuses("row 2: id is UInt8", wide, suffix=".parquet")

    def test_what_cannot_be_atomic_is_refused(self, own):
        for mode in Mode.APPEND, Mode.REPLACE_PARTITION:
            own.assert_refuses("2 partitions (2023, 2024)", CLEAN + "3,,0,2023-01-01,", mode=mode)
        own.query("CREATE TABLE $db.log (id UInt8) ENGINE = Log")
        own.assert_refuses("it is a Log table", "id\n1", into="$db.log")
        own.query("CREATE MATERIALIZED VIEW $db.v TO $db.log AS SELECT id FROM $db.t")
        own.assert_refuses("a materialized view reads it", CLEAN)

    def test_a_reader_sees_each_load_whole(self, own, monkeypatch):
        monkeypatch.setattr(csv_file, "_BATCH_FIELDS", 100)
        state = "SELECT countIf(id < 9), uniqIf(name, id < 9) FROM $db.t"

        def load_each_way():
            for mode in Mode.APPEND, Mode.REPLACE_PARTITION, Mode.REPLACE:
                own.load(HEADER + f"1,{mode.name},0,2024-01-01,\n" * 50, mode=mode)

        seen = set()
        with ThreadPoolExecutor(1) as pool:
            loads = pool.submit(load_each_way)
            while not loads.done():
                seen.add(tuple(own.query(state)[0]))
            loads.result()
        assert seen == {(0, 0), (50, 1)}


@pytest.mark.long
def test_beside_a_running_sync_and_never_into_the_mirror(mirror, tmp_path):
    mirror.run("CREATE TABLE t (id INT KEY); INSERT INTO t VALUES (1), (2)")
    (file := tmp_path / "names.csv").write_text("id,name\n2,two\n")
    with mirror.running() as sync:
        sync.wait_until_equal(mirror.server, mirror.database)
        done = run("load", mirror.store, "own.names", file, "--replace")
        assert done.returncode == 0, done.stderr
        joined = mirror.filled("SELECT name FROM $db.t JOIN own.names USING id")
        assert sync.query(joined) == [["two"]]
        for name, message in ("$db.t", "is mirrored"), ("binhouse_data.t_1", "not for tables"):
            with pytest.raises(Fatal, match=message):
                run_load(str(mirror.store), mirror.filled(name), [file], Mode.REPLACE, Dialect())


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--replace"], ["--replace-partition"]], ids=str)
def test_a_kill_at_any_rename_leaves_all_or_nothing(tmp_path, options):
    """The engine publishes by renaming, so strace kills it at each rename in turn."""
    tools = debian.unpack("strace")
    first, store = tmp_path / "first", tmp_path / "store"
    with plain_chdb(first) as query:
        query("CREATE DATABASE own")
        query("CREATE TABLE own.t (p Int8, n Int8) ENGINE = MergeTree PARTITION BY p ORDER BY n")
        query("INSERT INTO own.t VALUES (1, 1), (2, 2)")
    files = [tmp_path / f"{n}.csv" for n in (4, 8)]
    for file in files:
        file.write_text(f"p,n\n1,{file.stem}\n")
    seen = []
    for turn in count(1):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(first, store, symlinks=True)
        renames = "?rename,?renameat,?renameat2"
        done = subprocess.run(
            [
                *(tools / "usr/bin/strace", "-f", "-o", os.devnull, f"-etrace={renames}"),
                f"-einject={renames}:signal=KILL:when={turn}",
                *(*BINHOUSE, "load", store, "own.t", *files, *options),
            ],
            env=os.environ | debian.environment(tools),
            timeout=PATIENCE,
        )
        with plain_chdb(store) as query:
            seen += query("SELECT sum(n) FROM own.t")[0]
        if done.returncode >= 0:
            break
    assert done.returncode == 0
    assert set(seen) == {3, {"--replace": 12, "--replace-partition": 14}.get("".join(options), 15)}
