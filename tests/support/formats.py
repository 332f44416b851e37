"""Fixtures of the stored formats: a topic, and a store that has applied the first half of it.

`python -m tests.support.formats` writes that of the present format. Once a format has been
released, its fixture never changes: a change that breaks it needs a new format number.
"""

import json
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgpack

from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from changes.kafka import envelope, topics
from changes.kafka.address import parse
from storage import books
from storage.embedded import Embedded
from tests.support.compare import assert_equal
from tests.support.kafka_broker import KafkaBroker
from tests.support.kafka_streams import Topic, eventually
from tests.support.service import plain_chdb, sync_once

_FOLDER = Path(__file__).parents[1] / "formats"
FIXTURES = sorted(_FOLDER.glob("*.txz"))
PRESENT = _FOLDER / f"store-{books.FORMAT}-topic-{envelope.FORMAT}.txz"
DATABASE = "shop"

_CONFIG = """
[tables."shop.customers"]
history_days = 36500

[tables."shop.orders".rollups.by_state]
group_by = ["state"]
values = ["count(*)", "sum(total)"]
"""
_OF_SETTINGS = (
    "binhouse_history.`shop.customers`",
    "binhouse_history.`shop.customers.periods`",
    "binhouse_rollups.`shop.orders.by_state`",
)
_BEFORE_COPY = b"""
SET sql_mode = '';
CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(20) CHARSET latin1, born DATE);
CREATE TABLE orders (
  id BIGINT UNSIGNED PRIMARY KEY, customer INT, total DECIMAL(12,2) NOT NULL, weight FLOAT,
  placed DATETIME(3), paid TIMESTAMP NULL, took TIME(1), state ENUM('new','sent'),
  marks SET('a','b'), flags BIT(9), details JSON, place POINT, token BINARY(4),
  FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE visits (page TEXT, seconds DOUBLE);
CREATE TABLE baskets (id INT PRIMARY KEY);
INSERT INTO customers VALUES (1, X'C9696C69', '0000-00-00'), (2, 'Bo', '1999-12-31');
INSERT INTO orders VALUES
  (1, 1, 9.99, 0.1, '2020-01-02 03:04:05.678', '2021-01-01', '-100:00:00.5', 'new', 'a,b', 257,
   '{"k": [1, 2.5]}', POINT(1, 2), 'ab'),
  (2, 2, -1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO visits VALUES ('/', 1.5), ('/', 1.5);
INSERT INTO baskets VALUES (1);
"""
_STORED = b"""
ALTER TABLE customers ADD points INT NOT NULL DEFAULT 7;
UPDATE orders SET state = 'sent';
UPDATE customers SET points = 8 WHERE id = 1;
TRUNCATE baskets;
"""
_ONLY_IN_TOPIC = b"""
DELETE FROM customers WHERE id = 2;
DELETE FROM visits LIMIT 1;
INSERT INTO baskets VALUES (2);
ALTER TABLE customers RENAME COLUMN name TO called;
SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON;
UPDATE orders SET details = JSON_SET(details, '$.k[0]', 3);
"""


class Written(NamedTuple):
    store: Path
    records: list[bytes]
    stored_rows: dict
    final_rows: dict


def contents(query):
    views = query(f"SELECT name FROM system.tables WHERE database = '{DATABASE}' ORDER BY name")
    return {
        view: query(f"SELECT hex(toString(tuple(*))) AS row FROM {view} ORDER BY row")
        for view in (*(f"{DATABASE}.{name}" for (name,) in views), *_OF_SETTINGS)
    }


def unpack(fixture, folder):
    with tarfile.open(fixture) as archive:
        archive.extractall(folder, filter="data")
    records = msgpack.unpackb((folder / "records.msgpack").read_bytes())
    return Written(folder / "store", records, *json.loads((folder / "rows.json").read_text()))


def produce(topic, records):
    eventually(lambda: topics.find_or_create(parse(topic.url), topic.name))
    with topic.partition() as partition:
        partition.bounds()  # Waits for the leader.
        for value in records:
            partition.append([value])


def point_at(store, topic):
    """Kafka gives each topic an id of its own, and a store takes only the one that it began on."""
    with closing(Embedded(store)) as engine:
        last = books.read_last(engine)
        route = last.commit.route | {"topic_id": str(topics.find(parse(topic.url), topic.name).id)}
        engine.run(f"TRUNCATE TABLE {engine.site.book(books.COMMITS)}")
        books.write(engine, last, replace(last.commit, route=route), last.holdings)


def _write(mysql, topic, folder):
    def apply(store):
        sync_once(topic.url, folder / store)
        with plain_chdb(folder / store) as query:
            assert_equal(mysql, DATABASE, query)
            return contents(query)

    def capture(script):
        mysql.run(script, DATABASE)
        sync_once(mysql.url(DATABASE), topic.url, "--config", folder / "binhouse.toml")

    (folder / "binhouse.toml").write_text(_CONFIG)
    mysql.rows(f"CREATE DATABASE {DATABASE}")
    capture(_BEFORE_COPY)
    capture(_STORED)
    stored_rows = apply("store")
    capture(_ONLY_IN_TOPIC)
    (folder / "rows.json").write_text(json.dumps([stored_rows, apply("final")]))
    (folder / "records.msgpack").write_bytes(msgpack.packb(topic.values()))
    _FOLDER.mkdir(exist_ok=True)
    with tarfile.open(PRESENT, "w:xz") as archive:
        for name in "store", "records.msgpack", "rows.json":
            archive.add(folder / name, name)


if __name__ == "__main__":
    with (
        MySQLServer(options=GTID_OPTIONS) as server,
        KafkaBroker() as broker,
        Topic(broker) as new_topic,
        tempfile.TemporaryDirectory() as work,
    ):
        _write(server, new_topic, Path(work))
    print(f"Wrote {PRESENT}")
