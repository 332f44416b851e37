"""What is excluded or masked reaches no disk and no topic, whatever becomes of its column."""

import hmac

import pytest
import zstandard
from kafka import KafkaConsumer

from changes.kafka.envelope import unseal
from tests.support.databases import rows_fetched
from tests.support.kafka_streams import Topic
from tests.support.service import PATIENCE, Sync, sync_once
from tests.support.settings import MASK_KEY, Configured, tables_holding

# It is put together in SQL, so that no definition holds it.
SECRET = "CONCAT('sec', 'ret-', id)"
CONFIG = """
[tables."$db.people"]
exclude_columns = ["note"]
mask_columns = ["Email"]
"""
PEOPLE = f"""
CREATE TABLE people (id INT PRIMARY KEY, note TEXT, name VARCHAR(20), email VARCHAR(40));
INSERT INTO people (id, name) VALUES (1, 'one'), (2, 'two'), (3, 'three');
UPDATE people SET note = {SECRET}, email = {SECRET} WHERE id < 3;
"""


def mask(text):
    return hmac.new(MASK_KEY.encode(), text.encode(), "sha256").hexdigest()


@pytest.fixture
def people(mysql, database, tmp_path):
    mirror = Configured(mysql, database, tmp_path)
    mirror.configure(CONFIG)
    mirror.run(PEOPLE)
    return mirror


def test_copied_and_streamed_through_kafka(people, kafka):
    topic = Topic(kafka)
    people.sync(topic.url)
    people.run(
        f"INSERT INTO people VALUES (4, {SECRET}, 'four', {SECRET}); DELETE FROM people LIMIT 1;"
        f" SET binlog_row_image = MINIMAL; UPDATE people SET note = {SECRET}, name = 'new'"
    )
    assert "again" not in people.sync(topic.url)
    sync_once(topic.url, people.store)
    assert people.query("SELECT * FROM $db.people ORDER BY id") == [
        [2, "new", mask("secret-2")],
        [3, "new", None],
        [4, "new", mask("secret-4")],
    ]
    assert tables_holding(people.store, "secret-") == []
    assert tables_holding(people.store, "new") == ["people_1"]
    consumer = KafkaConsumer(
        topic.name,
        bootstrap_servers=f"127.0.0.1:{kafka.port}",
        auto_offset_reset="earliest",
        consumer_timeout_ms=30_000,
    )
    records = (next(consumer) for _ in range(topic.bounds()[1]))
    pieces = (unseal(record.offset, record.value)[0]["data"] for record in records)
    sent = b"".join(map(zstandard.decompress, filter(None, pieces)))
    consumer.close()
    assert b"four" in sent and b"secret-" not in sent and MASK_KEY.encode() not in sent


@pytest.mark.parametrize(
    ("change", "view", "copies"),
    [
        ("ALTER TABLE people RENAME COLUMN note TO memo, CHANGE email mail TEXT", "people", False),
        ("ALTER TABLE people CHANGE note memo BLOB, CHANGE `email` mail BLOB", "people", True),
        (
            "CREATE TABLE twin LIKE people; ALTER TABLE twin RENAME COLUMN note TO memo,"
            " RENAME COLUMN email TO mail; INSERT INTO twin SELECT * FROM people",
            "twin",
            False,
        ),
        (
            "RENAME TABLE people TO folk; ALTER TABLE folk CHANGE note memo TEXT,"
            " CHANGE email mail TEXT",
            "folk",
            False,
        ),
        (
            "CREATE TABLE _people_new (id INT PRIMARY KEY, note TEXT, name VARCHAR(20),"
            " email VARCHAR(40)); ALTER TABLE _people_new CHANGE note memo TEXT,"
            " CHANGE email mail TEXT; INSERT INTO _people_new SELECT * FROM people;"
            " RENAME TABLE people TO _people_old, _people_new TO people; DROP TABLE _people_old",
            "people",
            False,
        ),
    ],
    ids=["in place", "with a new copy", "like", "renamed table", "working table"],
)
def test_they_stay_hidden_under_new_names(people, change, view, copies):
    people.sync()
    people.run(f"{change}; UPDATE {view} SET memo = {SECRET}, mail = {SECRET}")
    assert ("again" in people.sync()) == copies
    people.run(f"ALTER TABLE {view} MODIFY id BIGINT")  # A new copy, in a later run.
    people.sync()
    assert people.columns(f"$db.{view}") == ["id", "name", "mail"]
    assert people.query(f"SELECT mail FROM $db.{view} WHERE id = 3") == [[mask("secret-3")]]
    assert tables_holding(people.store, "secret-") == []


def test_a_rename_that_the_binlog_does_not_show_holds_the_table(people):
    people.configure('[tables."*"]\nexclude_columns = ["note", "email"]')
    people.sync()
    people.run(
        "SET sql_log_bin = 0; ALTER TABLE people RENAME COLUMN note TO notes;"
        " SET sql_log_bin = 1; ALTER TABLE people MODIFY id BIGINT"
    )
    assert "no column note, which the config hides" in people.failing_sync()
    assert tables_holding(people.store, "secret-") == []
    people.configure('[tables."*"]\nexclude_columns = ["notes", "email"]')
    people.sync()
    assert people.columns("$db.people") == ["id", "name"]


def test_hidden_columns_are_dropped_and_added_in_place(people):
    people.sync()
    people.run("ALTER TABLE people DROP note, DROP email; UPDATE people SET name = 'new'")
    people.run("ALTER TABLE people ADD email CHAR(9) DEFAULT 'old', ADD note TEXT")
    fetched = rows_fetched(people.server, people.database)
    people.sync()
    assert rows_fetched(people.server, people.database) == fetched
    assert people.query("SELECT * FROM $db.people WHERE id = 1") == [[1, "new", mask("old")]]


def test_masks_of_each_kind_and_edits_to_a_masked_document(people):
    people.configure('[tables."*"]\nmask_columns = ["m_*"]\nexclude_columns = ["note", "email"]')
    people.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, m_n BIGINT, m_d DECIMAL(12,9), m_day DATE,"
        " m_text CHAR(3) CHARSET gbk, m_doc JSON); SET sql_mode = '';"
        " INSERT INTO t VALUES (1, 0, -5, 1e-8, '0000-00-00', '数', '{\"a\": 1, \"b\": \"long\"}')"
    )
    people.sync()
    people.run(
        "SET binlog_row_value_options = PARTIAL_JSON, sql_mode = '';"
        " UPDATE t SET n = 1, m_doc = JSON_SET(m_doc, '$.a', 2)"
    )
    assert "again" not in people.sync()
    texts = ["-5", "0.000000010", "0000-00-00", "数", '{"a": 2, "b": "long"}']
    assert people.query("SELECT * FROM $db.t") == [[1, 1, *map(mask, texts)]]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('[tables."$db.poeple"]\nexclude_columns = ["note"]', "Did you mean $db.people?"),
        ('exclude = ["peple"]', "Did you mean $db.people?"),
        ('[tables.people]\nexclude_columns = ["ntoe", "email"]', "Did you mean note?"),
        ('[tables.people]\nexclude_columns = ["id", "note", "email"]', "part of its key"),
    ],
)
def test_a_config_that_would_hide_less_than_it_says_copies_nothing(people, section, message):
    people.configure(section)
    assert message.replace("$db", people.database) in people.failing_sync()
    assert tables_holding(people.store, "secret-") == []


def test_forgetting_the_config_is_refused(people):
    people.sync()
    with Sync(people.url, people.store, "--once") as sync:
        assert sync.process.wait(PATIENCE) == 1
        assert "Give it with --config" in sync.log()
    people.configure("")
    people.sync()
    assert tables_holding(people.store, "secret-") == ["people_2"]


def test_a_parent_that_is_left_out_sends_only_its_key(people):
    people.configure('exclude = ["people"]')
    people.run(
        "CREATE TABLE pet (id INT PRIMARY KEY, owner INT,"
        " FOREIGN KEY (owner) REFERENCES people (id) ON DELETE CASCADE);"
        " INSERT INTO pet VALUES (1, 1), (2, 2)"
    )
    people.sync()
    people.run("DELETE FROM people WHERE id = 1")
    assert "again" not in people.sync()
    assert people.query("SELECT * FROM $db.pet") == [[2, 2]]
    assert people.query("SHOW TABLES FROM $db") == [["pet"]]
