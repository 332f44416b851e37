import json
import random

import pytest

from changes.errors import TableFault
from changes.json_edits import apply_edits
from ingest.json_diff import json_edits
from ingest.kernels.core import Malformed
from tests.support.cells import BinlogTail, damaged
from tests.support.json_documents import KEYS, random_container, random_document

REPLACE, INSERT, REMOVE = range(3)
TRUE = b"\x04\x01"
BALLAST = "x" * 300
"""MySQL logs a diff only where it is smaller than the document."""


@pytest.fixture
def cursor(mysql, database):
    with mysql.connect(database) as connection, connection.cursor() as cursor:
        cursor.execute("SET binlog_row_value_options = PARTIAL_JSON")
        cursor.execute("CREATE TABLE t (id INT PRIMARY KEY, v JSON NOT NULL)")
        yield cursor


def apply_json_diffs(befores, diffs):
    return list(map(apply_edits, befores, json_edits(diffs)))


def document_text(cursor):
    cursor.execute("SELECT CAST(v AS CHAR) FROM t")
    return cursor.fetchone()[0].encode()


def logged_update(cursor, document, expression, arguments=None):
    """The text before, the diff and the text after; None if MySQL logged no diff."""
    cursor.execute("REPLACE INTO t VALUES (1, %s)", [json.dumps(document)])
    before, binlog = document_text(cursor), BinlogTail(cursor)
    cursor.execute(f"UPDATE t SET v = {expression}", arguments)
    diffs = [value for value, is_diff in binlog.read() if is_diff]
    return (before, diffs[0], document_text(cursor)) if diffs else None


def random_path(chance, value):
    """Mostly to a value that exists; sometimes beyond an array, or to a scalar as if an array."""
    path = "$.d"
    while True:
        if isinstance(value, dict) and chance.random() < 0.9:
            key = chance.choice(list(value) if value and chance.random() < 0.7 else KEYS)
            path, value = f"{path}.{json.dumps(key)}", value.get(key)
        else:
            items = value if isinstance(value, list) else [value]
            index = chance.randrange(len(items) + 1)
            from_end = chance.random() < 0.3
            path += f"[last-{index}]" if from_end else f"[{index}]"
            value = items[~index if from_end else index] if index < len(items) else None
        if chance.random() < (0.4 if isinstance(value, dict | list) else 0.9):
            return path


def random_update(chance, value):
    expression, arguments = "v", []
    for _ in range(chance.randint(1, 3)):
        function = chance.choice(["JSON_SET", "JSON_SET", "JSON_REPLACE", "JSON_REMOVE"])
        arguments.append(random_path(chance, value))
        if function == "JSON_REMOVE":
            expression = f"{function}({expression}, %s)"
        else:
            expression = f"{function}({expression}, %s, CAST(%s AS JSON))"
            arguments.append(json.dumps(random_document(chance, depth=1)))
    return expression, arguments


def edit(operation, path, value=b""):
    return bytes([operation, len(path)]) + path + (value and bytes([len(value)]) + value)


def test_random_updates(cursor):
    chance = random.Random(1)
    values = [random_container(chance) for _ in range(800)]
    updates = [
        logged_update(cursor, {"d": value, "ballast": BALLAST}, *random_update(chance, value))
        for value in values
    ]
    befores, diffs, afters = zip(*filter(None, updates), strict=True)
    assert len(diffs) > 400
    assert {diff[0] for diff in diffs} == {REPLACE, INSERT, REMOVE}
    assert apply_json_diffs(befores, diffs) == list(afters)


@pytest.mark.parametrize(
    "expression",
    [
        "JSON_SET(v, '$.price', 1.50, '$.day', DATE '2024-02-29', '$.raw', x'00ff')",
        "JSON_SET(v, '$.new', JSON_OBJECT('a', JSON_ARRAY(1)), '$.new.a[5]', 2, '$.new.A', 3)",
        "JSON_SET(v, '$.list[0]', REPEAT('a', 300), '$.list[1]', REPEAT('b', 70000))",
        "JSON_SET(v, CONCAT('$.', REPEAT('k', 300)), 1)",
        "JSON_SET(v, '$.list[last-9]', 0, '$.list[9]', 9, '$.list[last]', 8)",
        "JSON_REMOVE(v, '$.list[0]', '$.list[last]')",
    ],
)
def test_particular_updates(cursor, expression):
    document = {"list": [1e300, 2.0], "ballast": BALLAST * 300}
    before, diff, after = logged_update(cursor, document, expression)
    assert apply_json_diffs([before], [diff]) == [after]


def test_an_empty_diff_changes_nothing():
    assert apply_json_diffs([b"[1.50]"], [b""]) == [b"[1.50]"]
    assert apply_json_diffs([], []) == []


@pytest.mark.parametrize(
    "diff",
    [
        edit(REPLACE, b"$.missing", TRUE),
        edit(REPLACE, b"$.a[2]", TRUE),
        edit(REPLACE, b"$.a[last-2]", TRUE),
        edit(REPLACE, b"$.a.b", TRUE),
        edit(REPLACE, b"$.s.b", TRUE),
        edit(REPLACE, b"$.a[*]", TRUE),
        edit(REPLACE, b"$", TRUE),
        edit(REPLACE, b"$.a"),
        edit(REPLACE, b"$.a", b"\x04\x07"),
        edit(INSERT, b"$.a", TRUE),
        edit(INSERT, b"$.a.b", TRUE),
        edit(INSERT, b"$[0]", TRUE),
        edit(REMOVE, b"$[0]"),
        edit(REMOVE, b"$.a")[:-1],
        edit(3, b"$.a", TRUE),
    ],
)
def test_refuses_a_diff_that_does_not_fit(diff):
    with pytest.raises((Malformed, TableFault)):
        apply_json_diffs([b'{"a": [1, 2], "s": "{}"}'], [diff])


def test_damaged_diffs_are_refused_or_give_json():
    before = rb'{"a": [1, {"b": "]"}], "q\"": null}'
    diffs = [
        edit(REPLACE, b"$.a[1].b", b"\x0c\x03new") + edit(REMOVE, rb'$."q\""'),
        edit(INSERT, rb'$."\u0001\n"', TRUE) + edit(INSERT, b"$.a[last-1]", b"\x05\x01\x00"),
    ]
    refused = 0
    for diff in damaged(diffs, 3000):
        try:
            json.loads(apply_json_diffs([before], [diff])[0].decode("latin-1"))
        except (Malformed, TableFault):
            refused += 1
    assert 1000 < refused < 3000
