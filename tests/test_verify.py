"""verify on a store that no sync is writing to."""

import json

import numpy as np
import pytest

from binhouse.verify import comparison, tally
from binhouse.verify.command import run_verify
from binhouse.verify.results import MOST_DIFFERENCES_SHOWN, Fault, Verdict
from tests.support import least_changes
from tests.support.databases import fresh_database
from tests.support.least_changes import CHANGES
from tests.support.service import plain_chdb, run, sync_once
from tests.support.verifying import assert_all_equal, results, told, unlogged

# Each table has 300 rows. MySQL sorts the keys of `worded` and `paired` unlike ClickHouse.
_KEYS = {
    "dense": ("k INT, PRIMARY KEY (k)", "n - 150"),
    "sparse": ("k BIGINT UNSIGNED, PRIMARY KEY (k DESC)", "n << 55"),
    "hashed": ("k BINARY(4), PRIMARY KEY (k)", "UNHEX(LEFT(SHA2(n, 224), 6))"),
    "worded": ("k VARCHAR(9), PRIMARY KEY (k)", "CONCAT(ELT(1 + n % 3, 'a', 'B', 'é'), n)"),
    "paired": ("j INT DEFAULT 7, k CHAR(4) CHARSET utf16le, PRIMARY KEY (j, k)", "n"),
    "doubled": ("j INT DEFAULT 7, k INT, PRIMARY KEY (j, k)", "n"),
    "dated": ("k DATE, PRIMARY KEY (k)", "20000000 + 10000 * (n DIV 13) + 100 * (n % 13) + 31"),
    "prefixed": ("k TEXT, PRIMARY KEY (k(4))", "CONCAT(n, REPEAT('x', 300))"),
    "unique_only": ("k DOUBLE NOT NULL, UNIQUE (k)", "n / 7"),
}
_NUMBERS = (
    "(WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 299) TABLE s) AS s"
)
_OTHERS = """
CREATE TABLE keyless (a VARCHAR(9), b VARCHAR(9), d DATE);
INSERT INTO keyless VALUES ('x', NULL, 0), ('x', NULL, 0), ('y', 'y', NULL), ('y', 'y', NULL);
CREATE TABLE swaps (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), x INT, y INT);
INSERT INTO swaps VALUES (1, 'p', '', 1, 1), (2, 'q', '', 1, 1), (3, 'ab', 'c', 1, 1),
  (4, '', '', 1, 23), (5, '', '', NULL, 5);
CREATE TABLE `odd ``'%?\nx\\y` (`_c1` INT PRIMARY KEY, `_count` DATE, `_view` INT, `a.b ?%s` TEXT,
  `_count_exact` INT, `_version` INT, `_sign` INT);
INSERT INTO `odd ``'%?\nx\\y` VALUES (1, 0, 3, '\x1b[2J', 5, 6, -7);
CREATE TABLE altered (id INT PRIMARY KEY, gone INT, wider INT);
CREATE TABLE reordered (id INT PRIMARY KEY, a INT);
CREATE TABLE dropped (id INT PRIMARY KEY);
CREATE TABLE misshown (id INT PRIMARY KEY, d DATE NOT NULL);
INSERT INTO misshown VALUES (1, 0), (2, '2020-01-01');
CREATE TABLE many (id INT PRIMARY KEY, v INT);
INSERT INTO many SELECT n, n FROM dense;
"""
_ODD = "odd `'%?\nx\\y"


@pytest.fixture(scope="module")
def mirrored(mysql, tmp_path_factory):
    """One store for all. Each test changes only tables of its own."""
    store = tmp_path_factory.mktemp("store")
    keyed = "".join(
        f"CREATE TABLE {name} (n INT, v INT DEFAULT 0, {key});"
        f"INSERT INTO {name} (n, k) SELECT n, {value} FROM {_NUMBERS};"
        for name, (key, value) in _KEYS.items()
    )
    with fresh_database(mysql) as database:
        mysql.run(least_changes.create(CHANGES) + (keyed + _OTHERS).encode(), database)
        sync_once(mysql.url(database), store)
        with plain_chdb(store):  # It keeps the engine loaded between tests.
            yield database, store


@pytest.fixture
def changed(mysql, mirrored):
    """Sees a table equal, runs a script behind the binlog's back, and verifies it again."""
    database, store = mirrored

    def verified(table, script):
        assert_all_equal(results(mysql, database, store, table, range_rows=100))
        unlogged(mysql, database, script)
        return results(mysql, database, store, table, range_rows=100)[table]

    return verified


def test_the_least_change_in_each_type_is_found(changed):
    assert told(changed("types", least_changes.plant(CHANGES))) == least_changes.planted(CHANGES)


@pytest.mark.parametrize("table", _KEYS)
def test_rows_are_found_under_any_key(changed, table):
    result = changed(
        table, f"UPDATE {table} SET v = n + 1 WHERE n % 5 = 0; DELETE FROM {table} WHERE n = 299;"
    )
    assert result.rows == 299 and result.differing_rows == 61
    assert {(kind, *rest) for kind, _, *rest in told(result)} == {
        (Fault.EXTRA_ROW, None, 0, 1),
        *((Fault.VALUE, "v", str(n + 1), "0") for n in range(0, 300, 5)),
    }


def test_equal_rows_are_counted_where_there_is_no_key(changed):
    script = "DELETE FROM keyless WHERE a = 'y'; INSERT INTO keyless SELECT * FROM keyless;"
    assert told(changed("keyless", script)) == {
        (Fault.EXTRA_ROW, ("y", "y", None), None, 0, 2),
        (Fault.MISSING_ROW, ("x", None, "0000-00-00"), None, 4, 2),
    }


def test_values_that_change_places_are_found(changed):
    script = """
        UPDATE swaps SET a = IF(id = 1, 'q', 'p') WHERE id < 3;
        UPDATE swaps SET a = 'a', b = 'bc' WHERE id = 3;
        UPDATE swaps SET x = 12, y = 3 WHERE id = 4;
        UPDATE swaps SET x = 5, y = NULL WHERE id = 5;
    """
    found = {(key, column) for _, (key,), column, *_ in told(changed("swaps", script))}
    assert found == set(zip("12334455", "aaabxyxy", strict=True))


def test_columns_and_tables_are_compared(changed, mysql, mirrored):
    script = "ALTER TABLE altered DROP gone, MODIFY wider BIGINT, ADD added YEAR NOT NULL"
    assert told(changed("altered", script)) == {
        (Fault.EXTRA_COLUMN, (), "gone", None, "Nullable(Int32)"),
        (Fault.TYPE, (), "wider", "bigint, so Nullable(Int64)", "Nullable(Int32)"),
        (Fault.MISSING_COLUMN, (), "added", "year, so UInt16", None),
    }
    assert told(changed("reordered", "ALTER TABLE reordered MODIFY a INT FIRST")) == {
        (Fault.COLUMN_ORDER, (), None, "a, id", "id, a")
    }
    assert told(changed("dropped", "RENAME TABLE dropped TO created")) == {
        (Fault.EXTRA_TABLE, (), None, None, None)
    }
    assert told(results(mysql, *mirrored, "created")["created"]) == {
        (Fault.MISSING_TABLE, (), None, None, None)
    }


def test_it_is_the_view_that_is_compared(mysql, mirrored):
    """The stored rows stay right, the zero date's companion among them."""
    database, store = mirrored
    with plain_chdb(store) as query:
        query(
            f"CREATE OR REPLACE VIEW {database}.misshown AS SELECT toInt32(number + 1) AS id,"
            " toDate32('2020-01-01') AS d FROM numbers(2)"
        )
    result = results(mysql, database, store, "misshown")["misshown"]
    assert (Fault.VALUE, ("1",), "d", "0000-00-00", "2020-01-01") in told(result)
    assert result.differing_rows == 1


def test_the_search_ends_when_everything_differs(changed, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_DIFFERING_ROWS", 150)
    monkeypatch.setattr(comparison, "_SUSPECTS_AT_ONCE", 70)
    result = changed("many", "UPDATE many SET v = v + 1")
    assert (result.verdict, result.complete) == (Verdict.DIFFERENT, False)
    assert (result.differing_rows, len(result.differences)) == (150, MOST_DIFFERENCES_SHOWN)


def test_fingerprints_that_do_not_fit_in_memory_are_matched_on_disk(monkeypatch):
    monkeypatch.setattr(tally, "MOST_IN_MEMORY", 1000)
    chance = np.random.default_rng(0)
    ours = np.append(chance.integers(0, 2**64, 20_000, np.uint64), np.uint64([0, 2**64 - 1]))
    theirs = chance.permutation(np.concatenate([ours[3:-2], ours[100:101], ours[100:101]]))
    counter = tally.Tally()
    for fingerprints, pile in (ours, counter.mysql), (theirs, counter.view):
        for piece in np.array_split(fingerprints, 50):
            pile.add(piece)
        assert pile.is_spilled
    found = [checksum for checksums in counter.suspects() for checksum in checksums]
    counter.close()
    assert found == sorted(int(ours[i]) >> 32 for i in (0, 1, 2, 100, -2, -1))


def test_the_command_says_what_differs_and_that_the_target_is_behind(mysql, database, tmp_path):
    mysql.run(b"CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT t VALUES (1, 'a')", database)
    url = mysql.url(database)
    sync_once(url, tmp_path)
    done = run("verify", url, tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"{database}.t: equal, 1 row\n1 of 1 table equal.\n"

    mysql.run(b"UPDATE t SET v = '\x1b[2J\nb'", database)
    done = run("verify", url, tmp_path, "--table", f"{database}.t")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        f"{database}.t: different in 1 row",
        "  id='1': v: MySQL has '\\x1b[2J\\nb', ClickHouse has 'a'",
        "0 of 1 table equal.",
        "Note: the target is behind MySQL, and no sync is advancing it.",
    ]
    done = run("verify", url, tmp_path, "--json")
    [table] = json.loads(done.stdout)["tables"]
    assert (done.returncode, table["verdict"], table["differing_rows"]) == (1, "different", 1)
    assert table["differences"] == [
        {
            "kind": "value",
            "key": {"id": "1"},
            "column": "v",
            "mysql": "\x1b[2J\nb",
            "clickhouse": "a",
        }
    ]


def test_names_stay_names(changed):
    script = "UPDATE `odd ``'%?\nx\\y` SET `a.b ?%s` = 'x'"
    assert told(changed(_ODD, script)) == {(Fault.VALUE, ("1",), "a.b ?%s", "x", "\x1b[2J")}


def test_what_cannot_be_checked_is_not_called_different(
    mysql, mirrored, database, tmp_path, capsys
):
    url, store = mysql.url(mirrored[0]), str(mirrored[1])
    for source, target, tables, cause in [
        (url, str(tmp_path), [], "There is no store"),
        (url, store, ["nothing"], "has a table nothing"),
        (url.replace(":reader@", ":hunter2@"), store, [], "refused the login"),
        (mysql.url(database), store, [], "The target mirrors the database"),
        ("kafka://127.0.0.1/topic", store, [], "needs MySQL itself"),
    ]:
        assert run_verify(source, target, tables, mend=True, as_json=True) == 2
        out, err = capsys.readouterr()
        assert cause in err and cause in json.loads(out)["error"]
        assert "hunter2" not in out + err
