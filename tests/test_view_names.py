"""Views under other names than MySQL's, and tables that share one."""

from tests.support.mirrors import also_on

SHARED = '[tables."orders_*"]\nrename = "orders"\norigin_column = "shard"\n'


def test_a_new_name_copies_nothing_and_takes_the_old_view_away(mirror):
    mirror.run("CREATE TABLE a (id INT KEY); INSERT INTO a VALUES (1); CREATE TABLE b LIKE a")
    mirror.sync()
    mirror.configure('rename_databases = { $db = "live" }\n[tables.a]\nrename = "people"')
    mirror.run("INSERT INTO a VALUES (2)")
    assert "copied" not in mirror.sync()
    assert mirror.query("SHOW TABLES FROM live") == [["b"], ["people"]]
    assert mirror.query("SHOW TABLES FROM $db") == []
    assert mirror.query("SELECT * FROM live.people ORDER BY id") == [[1], [2]]
    assert mirror.query("SELECT count() FROM binhouse_versions.`$db.a`") == [[2]]


def test_a_name_that_is_taken_holds_the_table_that_wants_it(mirror):
    mirror.run("CREATE TABLE a SELECT 1 AS id; CREATE TABLE b SELECT 2 AS id")
    mirror.sync()
    mirror.configure('[tables.a]\nrename = "b"')
    assert "gives another table the name" in mirror.failing_sync()
    assert mirror.query("SELECT a.id, b.id FROM $db.a, $db.b") == [[1, 2]]


@also_on("server", "shards")
def test_tables_share_a_view_through_a_rolling_migration(mirror):
    mirror.configure(SHARED)
    for n in 1, 2:
        mirror.run(
            f"CREATE TABLE orders_{n} (id INT KEY, n INT NOT NULL, price DECIMAL(5, 2), code INT);"
            f" INSERT INTO orders_{n} VALUES (1, -{n}, 999.99, 7)"
        )
    mirror.sync()
    first, second = (f"{mirror.database}.orders_{n}" for n in (1, 2))
    everything = "SELECT * REPLACE (toString(price) AS price) FROM $db.orders ORDER BY shard"
    assert mirror.query("SHOW TABLES FROM $db") == [["orders"]]
    assert mirror.query(everything) == [[1, -1, "999.99", 7, first], [1, -2, "999.99", 7, second]]

    mirror.run(
        "UPDATE orders_2 SET n = 0, price = 0; ALTER TABLE orders_2 ADD added INT NOT NULL FIRST,"
        " MODIFY n INT UNSIGNED NOT NULL, MODIFY price DECIMAL(5, 4), MODIFY code CHAR(3);"
        " UPDATE orders_2 SET added = 5, n = 4294967295, price = 1.2345, code = '007'"
    )
    mirror.sync()
    assert mirror.query(everything) == [
        [1, -1, "999.99", "7", None, first],
        [1, 4294967295, "1.2345", "007", 5, second],
    ]
    assert mirror.query(f"SELECT n FROM $db.orders WHERE shard = '{first}'") == [[-1]]

    mirror.run("DROP TABLE orders_1")
    mirror.sync()
    assert mirror.query(everything) == [[5, 1, 4294967295, "1.2345", "007", second]]
