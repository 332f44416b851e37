"""verify beside a running sync, while MySQL is written to."""

import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from binhouse import query_socket
from binhouse.verify import suspects
from binhouse.verify.background import BackgroundVerifier
from binhouse.verify.mysql_rows import MysqlRows
from binhouse.verify.results import Fault, Verdict, exit_code
from changes.schema import Name
from storage.site import Site
from tests.support import least_changes
from tests.support.compare import differences
from tests.support.databases import fresh_database
from tests.support.least_changes import CHANGES
from tests.support.service import Sync
from tests.support.verifying import (
    assert_all_equal,
    repaired,
    results,
    stored_tables,
    told,
    unlogged,
    writing,
)

_TABLES = b"""
CREATE TABLE busy (id INT PRIMARY KEY, n INT, flag BOOL, zero DATE);
INSERT INTO busy WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 499)
  SELECT n, 0, 0, 0 FROM s;
CREATE TABLE queue (name VARCHAR(20) PRIMARY KEY);
CREATE TABLE heap (a INT, b INT);
INSERT INTO heap VALUES (1, 1), (1, 1), (2, 0);
CREATE TABLE hot (id INT PRIMARY KEY, n INT, price INT);
INSERT INTO hot VALUES (1, 0, 10);
CREATE TABLE flicker (id INT PRIMARY KEY, v INT);
INSERT INTO flicker VALUES (1, 0);
CREATE TABLE shifting (id INT PRIMARY KEY);
CREATE TABLE quiet (id INT PRIMARY KEY, secret TEXT);
INSERT INTO quiet VALUES (1, 'a');
CREATE TABLE void (id INT PRIMARY KEY) ENGINE = BLACKHOLE;
"""


@pytest.fixture(scope="module")
def live(mysql, tmp_path_factory):
    """One sync for all. Each test changes only tables of its own."""
    with fresh_database(mysql) as database:
        mysql.run(least_changes.create(CHANGES) + _TABLES, database)
        with Sync(mysql.url(database), tmp_path_factory.mktemp("store")) as sync:
            sync.wait_until_following()
            views = f"SELECT count() FROM system.tables WHERE database = '{database}'"
            sync.wait_until(lambda: int(sync.query(views)[0][0]) == 8, "the copies")
            yield database, sync


@pytest.fixture
def rounds(monkeypatch):
    """The number of each round of reading suspects again."""
    begun, one_round = [], suspects.Trial._round
    monkeypatch.setattr(
        suspects.Trial, "_round", lambda trial, n: begun.append(n) or one_round(trial, n)
    )
    return begun


def test_a_row_that_changes_back_for_each_reading_is_no_difference(
    mysql, live, rounds, monkeypatch
):
    """MySQL shows 1 whenever it is read, and the view 0, for three rounds."""
    database, sync = live

    def flickering(read, collect):
        def read_in_between(*arguments):
            if 3 in rounds:
                return read(*arguments)
            mysql.rows(f"UPDATE {database}.flicker SET v = 1")
            found = collect(read(*arguments))
            mysql.rows(f"UPDATE {database}.flicker SET v = 0")
            return found

        return read_in_between

    monkeypatch.setattr(MysqlRows, "fingerprints", flickering(MysqlRows.fingerprints, list))
    monkeypatch.setattr(MysqlRows, "states", flickering(MysqlRows.states, dict))
    monkeypatch.setattr(suspects, "_SAMPLING_SECONDS", 0)

    def lasted_three_rounds():  # Now and then the view is read while it too has 1.
        assert_all_equal(results(mysql, database, sync.target, "flicker"))
        return 3 in rounds

    assert any(lasted_three_rounds() for _ in range(20))


def test_lag_is_no_difference(mysql, live, rounds):
    database, sync = live
    with writing(
        mysql,
        database,
        "UPDATE busy SET n = n + 1 WHERE id IN (0, 2 + {n} * 37 % 498)",
        "UPDATE busy SET flag = NOT flag WHERE id = 1",  # Two readings of MySQL may well agree.
        "INSERT INTO queue VALUES ('job {n}')",
        "DELETE FROM queue WHERE name = CONCAT('job ', {n} - 3)",
        "UPDATE heap SET b = b + 1 WHERE a = 2",
        "INSERT INTO heap VALUES (1, 1)",
        "DELETE FROM heap WHERE a = 1 LIMIT 1",
    ):
        for _ in range(2):
            tables = "busy", "queue", "heap"
            assert_all_equal(results(mysql, database, sync.target, *tables, range_rows=200))
    assert max(rounds) > 0, "no row changed while it was read"


def test_the_least_change_in_each_type_is_found_and_repaired_under_load(mysql, live):
    database, sync = live
    before = stored_tables(sync.query)
    unlogged(mysql, database, least_changes.plant(CHANGES))
    with writing(
        mysql,
        database,
        "INSERT INTO types (id, load_) VALUES (2000 + {n} % 300, 0)"
        " ON DUPLICATE KEY UPDATE load_ = load_ + 1",
        "DELETE FROM types WHERE id = 2000 + {n} * 7 % 300",
    ):
        result = results(mysql, database, sync.target, "types")["types"]
        assert told(result) == least_changes.planted(CHANGES)
        assert result.complete and not result.behind
        assert repaired(mysql, database, sync.target, "types") == 0
    assert stored_tables(sync.query) == before, "it was copied again"
    found = partial(differences, mysql, database, sync.query)
    sync.wait_until(lambda: not any(d.startswith("types") for d in found()), "equality", 60)


def test_a_wrong_value_is_found_in_a_row_that_never_rests(mysql, live):
    database, sync = live
    unlogged(mysql, database, "UPDATE hot SET price = 11")
    minimal = "SET binlog_row_image = 'MINIMAL'"  # A full image would mend the row.
    with writing(mysql, database, "UPDATE hot SET n = n + 1", setup=minimal):
        result = results(mysql, database, sync.target, "hot")["hot"]
    assert told(result) == {(Fault.VALUE, ("1",), "price", "11", "10")}


@pytest.mark.long
def test_ddl_is_no_difference(mysql, live):
    database, sync = live
    with writing(
        mysql,
        database,
        "INSERT INTO shifting VALUES ({n})",
        "ALTER TABLE shifting ADD c INT DEFAULT {n}",
        "DO SLEEP(0.2)",
        "TRUNCATE shifting",
        "ALTER TABLE shifting DROP c",
        "DO SLEEP(0.2 + {n} / 20)",  # So that a busy machine catches up in the end.
    ):
        found = [results(mysql, database, sync.target, "shifting")["shifting"] for _ in range(4)]
    assert not [result for result in found if result.verdict is Verdict.DIFFERENT]
    assert_all_equal(results(mysql, database, sync.target, "shifting"))


def test_a_held_table_is_not_equal(mysql, live):
    database, sync = live
    result = results(mysql, database, sync.target, "void")["void"]
    assert result.verdict is Verdict.HELD and "BLACKHOLE" in result.note
    assert exit_code([result]) == 1


def _in_background(mysql, live, rows_per_second, read=None):
    database, sync = live
    read = read or partial(query_socket.ask, Path(sync.target))
    return closing(BackgroundVerifier(mysql.url(database), read, Site(), rows_per_second, 0.05))


def test_the_background_outlives_errors_and_sees_a_change(mysql, live, caplog):
    database, sync = live
    quiet, errors = Name(database, "quiet"), [ZeroDivisionError()]

    def read(sql, output_format):
        if errors:
            raise errors.pop()
        return query_socket.ask(Path(sync.target), sql, output_format)

    with _in_background(mysql, live, 1e6, read) as background:
        sync.wait_until(lambda: background.checks.passes, "a pass")
        first = background.checks
        unlogged(mysql, database, "UPDATE quiet SET secret = 'hunter2'")
        sync.wait_until(lambda: background.checks.tables[quiet].differing_rows, "the change")
    assert first.failures == 1 and len(first.tables) == 9
    assert (first.tables[quiet].verdict, first.tables[quiet].rows) == (Verdict.EQUAL, 1)
    assert first.tables[Name(database, "void")].verdict is Verdict.HELD
    assert background.checks.tables[quiet].verdict is Verdict.DIFFERENT
    assert f"{quiet} differs" in caplog.text and "hunter2" not in caplog.text


def test_the_background_keeps_its_pace_and_stops_in_a_pause(mysql, live):
    """At this pace the first table's 500 rows must be followed by days of rest."""
    database, sync = live
    with _in_background(mysql, live, 0.001) as background:
        sync.wait_until(lambda: background.checks.tables, "the first table")
        assert_all_equal(results(mysql, database, sync.target, "busy", "heap", "queue"))
    assert list(background.checks.tables) == [Name(database, "busy")]
    assert background.checks.failures == 0
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("verify")]
