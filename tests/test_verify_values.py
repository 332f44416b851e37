"""verify sees the least change to a value of any type, and nothing where there is none."""

import pytest

from binhouse.verify.results import Fault
from tests.support.in_process import catch_up
from tests.support.random_tables import LENIENT, ROWS
from tests.support.scenarios import SCENARIOS
from tests.support.verifying import assert_all_equal, results, told, unlogged
from tests.test_random_tables import in_every_charset, of_every_type, very_wide


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("examples", "seed"),
    [
        *((of_every_type, seed) for seed in range(3)),
        *((in_every_charset, seed) for seed in range(3)),
        (very_wide, 0),
    ],
)
@pytest.mark.long
def test_random_tables_are_equal_until_changed(mysql, database, tmp_path, examples, seed):
    """Each key must also be found again on both sides, or its row would seem missing or extra."""
    tables = {f"t{i}": table for i, table in enumerate(examples(seed))}
    script = "".join(t.create(name) + t.insert(name, range(ROWS)) for name, t in tables.items())
    script += "".join(f"ALTER TABLE {name} ADD mark INT DEFAULT 1;\n" for name in tables)
    mysql.run((LENIENT + script).encode(), database)
    assert catch_up(mysql.url(database), tmp_path) == {}
    equal = results(mysql, database, tmp_path, range_rows=3)
    assert_all_equal(equal)

    unlogged(mysql, database, "".join(f"UPDATE {name} SET mark = 2;\n" for name in tables))
    for name, result in results(mysql, database, tmp_path).items():
        [(rows,)] = mysql.rows(f"SELECT COUNT(*) FROM {database}.{name}")
        assert equal[name].rows == len(result.keys) == rows, tables[name].definition
        assert {(kind, *rest) for kind, _, *rest in told(result)} == {
            (Fault.VALUE, "mark", "2", "1")
        }, tables[name].definition


@pytest.mark.parametrize(
    "scenario",
    [
        scenario
        if scenario.name in ("values-charsets", "ddl-bookkeeping-names")
        else long(scenario)
        for scenario in SCENARIOS
    ],
    ids=lambda scenario: scenario.name,
)
def test_scenarios_end_equal(mysql, database, tmp_path, scenario):
    mysql.run(scenario.before_copy, database)
    mysql.run(scenario.after_copy, database)
    assert catch_up(mysql.url(database), tmp_path) == {}
    assert_all_equal(results(mysql, database, tmp_path, range_rows=1000))


def test_a_lone_surrogate_is_compared_by_its_bytes(mysql, database, tmp_path):
    create = "CREATE TABLE t (id INT KEY, v VARCHAR(9) CHARSET ucs2)"
    insert = "INSERT INTO t VALUES (1, _ucs2 X'0061D83D'), (2, 'a'), (3, NULL)"
    mysql.run(f"{create}; {insert}".encode(), database)
    assert catch_up(mysql.url(database), tmp_path) == {}
    assert_all_equal(results(mysql, database, tmp_path))
    unlogged(mysql, database, "UPDATE t SET v = _ucs2 X'0061D83E' WHERE id = 1")
    [(_, key, column, *_)] = told(results(mysql, database, tmp_path)["t"])
    assert (key, column) == (("1",), "v_exact")
