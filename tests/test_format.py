"""What earlier releases wrote stays readable. `python -m tests.support.formats` adds a fixture."""

import pytest

from ingest.checkpoint import Checkpoint
from storage import books
from tests.support import formats
from tests.support.kafka_streams import Topic
from tests.support.service import Sync, plain_chdb, query, sync_once

every_release = pytest.mark.parametrize("fixture", formats.FIXTURES, ids=lambda path: path.stem)


def test_the_present_format_has_a_fixture():
    assert formats.PRESENT in formats.FIXTURES


@every_release
def test_a_topic_fills_a_new_store(fixture, kafka, tmp_path):
    written = formats.unpack(fixture, tmp_path)
    with Topic(kafka) as topic:
        formats.produce(topic, written.records)
        sync_once(topic.url, tmp_path / "new")
    with plain_chdb(tmp_path / "new") as read:
        assert formats.contents(read) == written.final_rows


@every_release
def test_a_store_is_read_and_then_goes_on(fixture, kafka, tmp_path):
    written = formats.unpack(fixture, tmp_path)
    with plain_chdb(written.store) as read:
        assert formats.contents(read) == written.stored_rows
    with Topic(kafka) as topic:
        formats.produce(topic, written.records)
        formats.point_at(written.store, topic)
        sync_once(topic.url, written.store)
    with plain_chdb(written.store) as read:
        assert formats.contents(read) == written.final_rows != written.stored_rows


@every_release
def test_capture_can_read_its_checkpoint(fixture, kafka, tmp_path):
    with Topic(kafka) as topic:
        formats.produce(topic, formats.unpack(fixture, tmp_path).records)
        checkpoint = Checkpoint.from_plain(topic.recovered().commit.checkpoint)
    assert checkpoint.database == formats.DATABASE and checkpoint.gtids


def test_a_store_of_a_newer_format_is_refused_and_left_as_it_is(mysql, database, tmp_path):
    store = formats.unpack(formats.PRESENT, tmp_path).store
    newer = f"SELECT * REPLACE ({books.FORMAT + 1} AS format, version + 1 AS version)"
    query(store, f"INSERT INTO binhouse.commits {newer} FROM binhouse.commits FINAL")
    tables = "SELECT database, name FROM system.tables WHERE database != 'system' ORDER BY ALL"
    before = query(store, tables)
    with Sync(mysql.url(database), store, "--once") as sync:
        assert sync.process.wait(60) == 1
        assert f"has format {books.FORMAT + 1}" in sync.log() and "Upgrade binhouse" in sync.log()
    assert query(store, tables) == before
