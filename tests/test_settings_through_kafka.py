"""An applier has no config: layout, history and rollups reach it through the topic."""

import pytest

from binhouse.purge import run_purge
from tests.support.kafka_streams import Topic
from tests.support.service import sync_once
from tests.test_erasure import SECRET, traces

CONFIG = """
[tables.t]
order_by = ["note"]
partition_by = "p % 2"
types.p = "UInt8"
history_days = 1
rollups.by_p = { group_by = ["p"], values = ["count()", "sum(id)"] }
"""


@pytest.mark.long
def test_layout_history_rollups_and_a_purge(mirror, kafka, caplog):
    topic = Topic(kafka)
    mirror.configure(CONFIG)
    mirror.run(
        "CREATE TABLE p (id INT KEY); INSERT INTO p VALUES (1), (2); CREATE TABLE t (id INT KEY,"
        " p INT NOT NULL, note TEXT, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE);"
        f" INSERT INTO t VALUES (1, 1, '{SECRET}'), (2, 1, 'a'), (3, 2, 'b')"
    )
    mirror.sync(topic.url)
    mirror.run("DELETE FROM t WHERE id = 1; UPDATE p SET id = 4 WHERE id = 1")
    mirror.sync(topic.url)
    sync_once(topic.url, mirror.store)
    rows = "SELECT * FROM $db.t ORDER BY id"
    assert mirror.query(rows) == mirror.in_mysql(rows)
    assert mirror.query("SELECT * FROM $store_rollups.`$db.t.by_p` ORDER BY p") == [
        [2, 1, 3],
        [4, 1, 2],
    ]
    assert mirror.query(
        "SELECT _operation, id, p FROM $store_history.`$db.t` WHERE _transaction != ''"
        " ORDER BY _version, _sign"
    ) == [["delete", 1, 1], ["update", 2, 1], ["update", 2, 4]]
    assert traces(mirror)
    assert run_purge(str(mirror.store), []) == 0
    assert traces(mirror) == set()
    assert "until its retention passes" in caplog.text
