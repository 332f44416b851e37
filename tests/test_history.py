"""Every committed change, the table at a moment, and materialized views on its feed."""

import pytest

from changes.errors import Fatal, Unavailable
from storage import history
from tests.support.databases import fresh_database
from tests.support.mirrors import Mirror, also_on
from views import feeds

CONFIG = '[tables."[tk]*"]\nhistory_days = 7'
TABLES = """
CREATE TABLE p (id INT KEY); INSERT INTO p VALUES (1), (2);
CREATE TABLE t (id INT KEY, p INT, v TEXT,
  FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b'), (9, NULL, 'z');
CREATE TABLE keyless SELECT 1 AS n UNION ALL SELECT 1
"""
TRANSACTIONS = [
    "INSERT INTO t VALUES (3, 1, 'c'); UPDATE t SET v = 'd' WHERE id = 3",
    "UPDATE p SET id = 5 WHERE id = 2; UPDATE keyless SET n = 2 LIMIT 1",
    "DELETE FROM t WHERE id = 1; DELETE FROM keyless WHERE n = 1",
    "DELETE FROM p WHERE id = 1",
]
CHANGES = [
    ["insert", 1, 3, 1, "c"],
    ["update", -1, 3, 1, "c"],
    ["update", 1, 3, 1, "d"],
    ["update", -1, 2, 2, "b"],
    ["update", 1, 2, 5, "b"],
    ["delete", -1, 1, 1, "a"],
    ["delete", -1, 3, 1, "d"],
]
LOG = "FROM $store_history.`$db.t` WHERE _sign != 0"


@pytest.fixture
def live(mirror):
    mirror.configure(CONFIG)
    mirror.run(TABLES)
    assert mirror.catch_up() == {}
    return mirror


def now(mirror):
    return str(mirror.in_mysql("SELECT UTC_TIMESTAMP(6)")[0][0])


@also_on("server")
def test_changes_moments_and_periods(live):
    def state():
        tables = (f"SELECT * FROM $db.{table} ORDER BY 1" for table in ("t", "keyless"))
        return now(live), [live.in_mysql(table) for table in tables]

    states = [state()]
    for number, statements in enumerate(TRANSACTIONS):
        image = "MINIMAL" if number in (0, 3) else "FULL"
        live.run(f"SET binlog_row_image = {image}; BEGIN; {statements}; COMMIT")
        live.run("BEGIN; DELETE FROM t; ROLLBACK")
        states.append(state())
    assert live.catch_up() == {}
    with live.reading() as query:
        order = "ORDER BY _version, _sign"
        assert query(f"SELECT _operation, _sign, id, p, v {LOG} {order}") == CHANGES
        by_transaction = f"SELECT count(), uniq(_committed) {LOG} GROUP BY _transaction"
        assert query(f"{by_transaction} ORDER BY min(_version)") == [
            [3, 1],
            [2, 1],
            [1, 1],
            [1, 1],
        ]
        for moment, tables in states:
            for table, rows in zip(("t", "keyless"), tables, strict=True):
                views = f"$store_history.`$db.{table}"
                then = f"$store_history.`$db:{table}:as_of`(at = '{moment}')"
                assert query(f"SELECT * FROM {then} ORDER BY 1") == rows
                valid = (
                    f"ifNull(_valid_from <= '{moment}', 1) AND ifNull(_valid_to > '{moment}', 1)"
                )
                periods = f"SELECT * EXCEPT (_valid_from, _valid_to) FROM {views}.periods`"
                assert query(f"{periods} WHERE {valid} ORDER BY 1") == rows
        for listed in "*", "count()":
            with pytest.raises(Fatal, match="does not reach back"):
                query(f"SELECT {listed} FROM $store_history.`$db:t:as_of`(at = '2020-01-01')")


def test_it_follows_columns_and_begins_anew_with_a_new_copy(live):
    live.run("UPDATE t SET v = 'x' WHERE id = 1; ALTER TABLE t ADD _sign INT DEFAULT 7, DROP v")
    live.run("UPDATE t SET _sign = 8 WHERE id = 1")
    live.configure(CONFIG.replace("7", "30"))
    assert live.catch_up() == {}
    signs = "SELECT _sign, _sign_ FROM $store_history.`$db.t` WHERE _version ORDER BY _version"
    assert live.query(signs) == [[7, -1], [7, 1], [7, -1], [8, 1]]
    before = now(live)
    live.run("ALTER TABLE t MODIFY _sign TEXT")
    assert live.catch_up() == {}
    assert live.query("SELECT _operation FROM $store_history.`$db.t`") == [["reset"]]
    with pytest.raises(Fatal, match="does not reach back"):
        live.query(f"SELECT * FROM $store_history.`$db:t:as_of`(at = '{before}')")


@pytest.mark.long
def test_a_transaction_is_named_by_its_gtid(mysql_gtid, tmp_path):
    with fresh_database(mysql_gtid) as database:
        mirror = Mirror(mysql_gtid, database, tmp_path)
        mirror.configure(CONFIG)
        mirror.run(TABLES)
        mirror.catch_up()
        mirror.run("DELETE FROM t WHERE id = 1")
        [[executed]] = mirror.in_mysql("SELECT @@gtid_executed")
        mirror.catch_up()
        assert mirror.query(f"SELECT _transaction {LOG}") == [[executed.replace(":1-", ":")]]


def attach_view(mirror, value="1"):
    mirror.query(
        "CREATE TABLE default.`$db` (operation String, n Int8) ENGINE = MergeTree ORDER BY n"
        " SETTINGS non_replicated_deduplication_window = 100"
    )
    mirror.query(
        "CREATE MATERIALIZED VIEW default.`$db view` TO default.`$db` AS"
        f" SELECT _operation AS operation, {value} AS n FROM $store_history.`$db.t.feed`"
    )


def received(mirror):
    return dict(mirror.query("SELECT operation, count() FROM default.`$db` GROUP BY operation"))


def lose_each_first_receipt(monkeypatch):
    """As if sync died between a block and the note that it was sent."""
    write, lost = history.write_fed, set()

    def flaky(engine, table, fed):
        if fed.done == fed.begun and fed.done not in lost:
            lost.add(fed.done)
            raise Unavailable("lost")
        write(engine, table, fed)

    monkeypatch.setattr(history, "write_fed", flaky)


@also_on("server")
def test_a_materialized_view_gets_like_blocks_each_and_a_repeated_one_once(live, monkeypatch):
    attach_view(live)
    lose_each_first_receipt(monkeypatch)
    for number in 4, 5:
        live.run(f"INSERT INTO t (id) VALUES ({number}); ALTER TABLE t ADD c{number} INT")
        assert live.catch_up() == {}
    assert received(live) == {"insert": 2}
    live.run("TRUNCATE t")
    assert live.catch_up() == {}
    assert received(live) == {"insert": 2, "reset": 1}


def test_with_clickhouses_defaults_it_would_not(live, monkeypatch):
    attach_view(live)
    lose_each_first_receipt(monkeypatch)
    monkeypatch.setattr(feeds, "_settings", lambda *_: {"deduplicate_insert": "enable"})
    for number in 4, 5:
        live.run(f"INSERT INTO t (id) VALUES ({number})")
        assert live.catch_up() == {}
    assert received(live) != {"insert": 2}


def test_a_materialized_view_that_fails_delays_only_its_feed(live):
    attach_view(live, "throwIf(id = 4)")
    live.run("INSERT INTO t (id) VALUES (4)")
    assert live.catch_up() == {}
    live.run("INSERT INTO t (id) VALUES (5)")
    assert live.catch_up() == {}
    live.assert_equal()
    assert received(live) == {}
    live.query(
        "ALTER TABLE default.`$db view` MODIFY QUERY"
        " SELECT _operation AS operation, 1 AS n FROM $store_history.`$db.t.feed`"
    )
    assert live.catch_up() == {}
    assert received(live) == {"insert": 2}
