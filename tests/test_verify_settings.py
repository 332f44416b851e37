"""verify compares what the config calls for: no more, and no less."""

from binhouse.config import read_config
from binhouse.verify.command import run_verify, verify
from tests.support.settings import Configured

CONFIG = """
exclude = ["sessions"]
[tables.people]
rename = "folk"
exclude_columns = ["note"]
mask_columns = ["email", "born", "pay"]
where = "name LIKE 'a%' AND id NOT IN (4)"
[tables."orders_*"]
rename = "orders"
"""
TABLES = """
CREATE TABLE sessions (id INT);
CREATE TABLE people (id INT PRIMARY KEY, name TEXT, note TEXT, email TEXT CHARSET latin1,
  born DATE, pay DECIMAL(9,2));
INSERT INTO people VALUES (1, 'ann', 'n', 'é@x', '1990-01-02', 1.5), (2, 'Al', 'n', 'b@x', NULL, 0),
  (3, 'abe', 'n', NULL, NULL, NULL), (4, 'amy', 'n', 'd@x', NULL, 0);
CREATE TABLE orders_0 (id INT PRIMARY KEY, total INT NOT NULL);
CREATE TABLE orders_1 (id BIGINT PRIMARY KEY, extra TEXT, total DECIMAL(5,2));
INSERT INTO orders_0 VALUES (1, 1), (2, 2);
INSERT INTO orders_1 VALUES (1, 'x', 1.5);
"""


def test_filters_masks_and_renames(mysql, database, tmp_path):
    mirror = Configured(mysql, database, tmp_path)
    mirror.configure(CONFIG)
    mirror.run(TABLES)
    mirror.sync()

    def found(with_config=True):
        rules = read_config(mirror.file).rules if with_config else None
        return {
            result.table.table: (result.verdict, {(d.kind, d.column) for d in result.differences})
            for result in verify(mirror.url, str(mirror.store), rules=rules)
        }

    equal = dict.fromkeys(["orders_0", "orders_1", "people"], ("equal", set()))
    assert found() == equal
    assert found(with_config=False) == equal | {"people": ("unchecked", set())}
    unlogged = "SET sql_log_bin = 0;"
    mirror.run(f"{unlogged} UPDATE people SET note = 'x'; DELETE FROM people WHERE id IN (2, 4)")
    assert found() == equal

    mirror.run(
        f"{unlogged} UPDATE people SET email = 'e@x' WHERE id = 1;"
        " UPDATE people SET name = 'Abe' WHERE id = 3; INSERT INTO orders_1 VALUES (2, NULL, 2)"
    )
    assert found() == equal | {
        "people": ("different", {("value", "email"), ("extra row", None)}),
        "orders_1": ("different", {("missing row", None)}),
    }
    assert run_verify(mirror.url, str(mirror.store), [], True, False, mirror.file) == 0
    assert mirror.columns("$db.folk") == ["id", "name", "email", "born", "pay"]
