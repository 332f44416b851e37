"""A rollup equals the same GROUP BY in MySQL."""

import random
from decimal import Decimal

import pytest

from storage import rollups
from tests.support.mirrors import also_on

VALUES = "count(*)", "count(price)", "sum(price)", "avg(price)", "sum(n)", "avg(n)"
GROUPS = {"by_shop": ["shop", "abs(n) % 2"], "total": []}
CONFIG = "".join(
    f'[tables."[ov]*".rollups.{name}]\ngroup_by = {groups}\nvalues = {list(VALUES)}\n'
    for name, groups in GROUPS.items()
)
SHOP = """
CREATE TABLE shops (id INT KEY); INSERT INTO shops VALUES (1), (2), (3), (4);
CREATE TABLE orders (id INT KEY, shop INT, price DECIMAL(9, 2), n BIGINT NOT NULL,
  FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE visits (shop INT, price DECIMAL(9, 2), n BIGINT NOT NULL,
  FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO orders WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 90)
  SELECT i, NULLIF(i % 5, 0), IF(i % 5 = 4, NULL, i / 7 - 9), 4611686018427387904 + i FROM s;
INSERT INTO visits SELECT shop, price, n % 10 FROM orders
"""
CHANGES = """
UPDATE orders SET price = price + 1, n = n + 1 WHERE id % 3 = 0;
UPDATE orders SET id = id + 1000, shop = (SELECT MAX(id) FROM shops) ORDER BY id LIMIT 4;
DELETE FROM orders ORDER BY id LIMIT 9;
INSERT INTO orders SELECT MAX(id) + 1, NULL, 1, 1 FROM orders;
UPDATE shops SET id = id + 1 ORDER BY id DESC LIMIT 2; DELETE FROM shops ORDER BY id LIMIT 1;
"""


def rollup(query, table, name):
    return numbers(query(f"SELECT * APPLY toString FROM $store_rollups.`$db.{table}.{name}`"))


def grouped(mirror, table, name, where="TRUE"):
    groups = GROUPS[name]
    by = f"GROUP BY {', '.join(groups)}" if groups else ""
    listed = ", ".join([*groups, *VALUES])
    return numbers(mirror.in_mysql(f"SELECT {listed} FROM $db.{table} WHERE {where} {by}"))


def numbers(rows):
    return sorted([() if v is None else (Decimal(v),) for v in row] for row in rows)


def assert_rollups_follow(mirror, where="TRUE"):
    assert mirror.catch_up() == {}
    with mirror.reading() as query:
        for table in "orders", "visits":
            for name in GROUPS:
                assert rollup(query, table, name) == grouped(mirror, table, name, where)


@also_on("server", "replicas")
def test_through_changes_cascades_truncation_and_a_new_copy(mirror):
    mirror.configure(CONFIG)
    mirror.run(SHOP)
    assert_rollups_follow(mirror)
    mirror.run(CHANGES + "UPDATE visits SET price = 3 WHERE n = 2")
    mirror.run("SET binlog_row_image = MINIMAL;" + CHANGES)
    assert_rollups_follow(mirror)
    mirror.run("TRUNCATE visits; ALTER TABLE orders MODIFY price DECIMAL(12, 3);" + CHANGES)
    assert_rollups_follow(mirror)


@pytest.mark.long
def test_of_filtered_tables(mirror):
    mirror.configure(CONFIG + '[tables."[ov]*"]\nwhere = "price > 0"')
    mirror.run(SHOP)
    assert_rollups_follow(mirror, "price > 0")
    mirror.run(CHANGES + "SET binlog_row_image = MINIMAL;" + CHANGES)
    assert_rollups_follow(mirror, "price > 0")


def test_an_update_that_is_sent_twice_counts_once(mirror, monkeypatch):
    update = rollups.update
    monkeypatch.setattr(rollups, "update", lambda *given: (update(*given), update(*given)))
    mirror.configure(CONFIG)
    mirror.run(SHOP)
    mirror.catch_up()
    mirror.run(CHANGES)
    assert_rollups_follow(mirror)


@pytest.mark.long
def test_it_is_in_the_same_commit_as_its_table_also_after_kills(mirror):
    mirror.configure(CONFIG)
    mirror.run(SHOP)
    mirror.sync()
    both = mirror.filled(
        "SELECT (SELECT sum(price) FROM $db.orders)"
        " - (SELECT `sum(price)` FROM $store_rollups.`$db.orders.total`)"
    )
    chance = random.Random(1)
    with mirror.running() as sync:
        for _ in range(5):
            sync.wait_until_following()
            for _ in range(chance.randrange(5, 25)):
                mirror.run(f"UPDATE orders SET price = price + 1 WHERE id > {chance.randrange(80)}")
                assert sync.query(both) == [[0]]
            sync.kill()
            assert mirror.query(both) == [[0]]
            sync.start()
    assert_rollups_follow(mirror)


@pytest.mark.long
@pytest.mark.parametrize("mirror", ["shards"], indirect=True)
def test_several_shards_refuse_rollups_and_history(mirror):
    mirror.configure("[tables.a]\nrollups.r = {}\n[tables.b]\nhistory_days = 1")
    mirror.run("CREATE TABLE a (id INT KEY); CREATE TABLE b LIKE a")
    held = mirror.catch_up()
    assert "would span shards" in held["a"]
    assert "would span shards" in held["b"]
