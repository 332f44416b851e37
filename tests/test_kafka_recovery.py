"""Topics that are unfit, cut short, replaced or written to by others; and requests for copies."""

import tracemalloc
from dataclasses import replace

import msgpack
import pyarrow as pa
import pytest
import zstandard
from kafka.admin import ConfigResource

from changes.catalog import Catalog, State
from changes.errors import Fatal, Unavailable
from changes.kafka import records
from changes.kafka.records import Kind, Piece
from changes.messages import Joined, Progress, Rewind
from changes.schema import Name
from tests.support.kafka_streams import (
    ORDERS,
    Topic,
    catalog,
    commit,
    eventually,
    noise,
    progress,
    rows,
    send,
    unrouted,
    until_commit,
)

START = [catalog(), commit(1)]
ADVICE = "binhouse sync FROM TO --start-over"


@pytest.fixture
def topic(kafka):
    with Topic(kafka) as topic:
        yield topic


def test_missing_topics_are_created_with_safe_settings(topic):
    topic.capture()
    with topic.admin() as admin:
        for name in (topic.name, f"{topic.name}.requests"):
            assert len(admin.describe_topics([name])[0]["partitions"]) == 1
            settings = admin.describe_configs([ConfigResource("TOPIC", name)])["topic"][name]
            assert settings["cleanup.policy"]["value"] == "delete"
            assert settings["unclean.leader.election.enable"]["value"] == "false"
            assert settings["flush.messages"]["value"] == "1"


def test_an_applier_waits_for_capture_to_create_the_topic(topic):
    with pytest.raises(Unavailable, match="does not exist yet"):
        topic.read()
    with topic.admin() as admin:
        assert topic.name not in admin.list_topics()


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"cleanup_policy": "compact"}, "cleanup.policy=delete"),
        ({"cleanup_policy": "compact,delete"}, "cleanup.policy=delete"),
        ({"partitions": 2}, "--partitions 1"),
        ({"max_message_bytes": 100_000}, "max.message.bytes=1048588"),
    ],
)
def test_an_unfit_topic_is_refused(topic, settings, fix):
    topic.create(**settings)
    for end in (topic.capture, topic.read):
        with pytest.raises(Fatal, match=fix):
            end()


def test_a_topic_that_the_broker_compresses_works(topic):
    topic.create(compression_type="gzip")
    topic.capture(*START, rows(2), commit(2))
    assert unrouted(topic.read()) == [*START, rows(2), commit(2)]


def test_capture_leaves_a_topic_of_others_alone(topic):
    topic.create()
    topic.produce(b'{"order": 1}')
    with pytest.raises(Fatal, match="not from binhouse"):
        topic.capture()
    assert topic.bounds() == (0, 1)


def flip_a_bit(value):
    return value[:-5] + bytes([value[-5] ^ 1]) + value[-4:]


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda value: value[:-1],
        lambda value: b'{"order": 1}',
        lambda value: msgpack.packb([1, 2]),
        lambda value: b"",
    ],
    ids=["bit", "cut", "json", "msgpack", "empty"],
)
def test_a_corrupt_or_foreign_record_stops_the_applier_at_its_offset(topic, damage):
    topic.capture(*START)
    offset = topic.produce(damage(topic.values()[-1]))
    for once in (True, False):
        with pytest.raises(Fatal, match=f"offset {offset} is corrupt.*{ADVICE}"):
            until_commit(topic.applier(once).read(None), 2)


def test_starting_over_passes_a_foreign_record_once_a_commit_follows_it(topic):
    target = topic.capture(*START)
    after = progress(topic.read())
    send(target, rows(2), rows(3, note=noise(2)))
    topic.produce(b"hello")
    with pytest.raises(Unavailable, match="no commit to join at"):
        topic.read(after, start_over=True)
    send(target, commit(3))
    found = unrouted(topic.read(after, start_over=True))
    assert found == [rows(2), Rewind(), Joined(catalog()), commit(3)]


def test_a_newer_format_is_refused_by_both_ends(topic):
    topic.capture(*START)
    offset = topic.produce(msgpack.packb({"binhouse": 2, "anything": "else"}))
    for end in (topic.capture, topic.read, lambda: topic.read(start_over=True)):
        with pytest.raises(Fatal, match=f"offset {offset} has format 2.*Upgrade"):
            end()


@pytest.mark.parametrize(
    ("size", "content"),
    [(100, 200 << 20), (100, 50), (1 << 50, 100), (100, 100)],
    ids=["expands", "short", "claims a petabyte", "not Arrow"],
)
def test_a_payload_that_is_not_what_it_says_is_refused_in_little_memory(topic, size, content):
    topic.capture(*START)
    offset = topic.bounds()[1]
    last = records.unpack(offset - 1, topic.values()[-1])
    piece = Piece(Kind.ROWS, size, 0, zstandard.compress(b"x" * content))
    topic.produce(records.pack(piece, at=offset, after=last.checksum, writer=1, catalog=1)[0])
    arrow_before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        with pytest.raises(Fatal, match=f"offset {offset} is corrupt") as refusal:
            topic.read()
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
        assert pa.total_allocated_bytes() - arrow_before < 50 << 20, refusal
    finally:
        tracemalloc.stop()


def test_a_record_that_does_not_follow_its_predecessor_stops_the_applier(topic):
    topic.capture(*START)
    offset = topic.bounds()[1]
    last = records.unpack(offset - 1, topic.values()[-1])
    topic.produce(records.pack(last.piece, at=offset, after=123, writer=1, catalog=1)[0])
    with pytest.raises(Fatal, match=f"offset {offset} does not follow"):
        topic.read()


def lose_the_start(topic):
    """Returns a live capture, and the progress of an applier that stopped too early."""
    topic.capture(*START)
    after = progress(topic.read())
    topic.capture(rows(2), commit(2))
    start = topic.bounds()[1]
    target = topic.capture(rows(3), commit(3))
    topic.remove_before(start)
    return target, after


def test_a_new_applier_joins_a_topic_whose_start_is_gone(topic):
    target, _ = lose_the_start(topic)
    stream = topic.applier().read(None)
    assert unrouted(until_commit(stream, 3)) == [Joined(catalog()), commit(3)]
    send(target, rows(4), commit(4))
    assert unrouted(until_commit(stream, 4)) == [rows(4), commit(4)]


def test_an_applier_that_retention_overtook_stops_until_told_to_start_over(topic):
    target, after = lose_the_start(topic)
    with pytest.raises(Fatal, match=f"retention has removed.*{ADVICE}"):
        topic.read(after)
    joined = topic.read(after, start_over=True)
    assert unrouted(joined) == [Joined(catalog()), commit(3)]

    send(target, rows(4), commit(4))
    assert unrouted(topic.read(progress(joined), start_over=True)) == [rows(4), commit(4)]


def test_an_applier_goes_on_if_retention_took_only_what_it_has(topic):
    target = topic.capture(*START)
    after = progress(topic.read())
    topic.remove_before(topic.bounds()[1])
    send(target, rows(2), commit(2))
    assert unrouted(topic.read(after)) == [rows(2), commit(2)]


def test_a_catalog_that_was_removed_is_written_again(topic):
    target = topic.capture(*START, commit(2))
    topic.remove_before(topic.bounds()[1] - 1)
    send(target, commit(3))
    send(target, commit(4))
    assert topic.recovered() == Progress(commit(4), catalog())


def test_the_catalog_is_repeated_well_within_the_retention(topic):
    topic.create(retention_bytes=4 << 20)
    target = topic.capture(*START)
    start = topic.bounds()[1]
    send(target, rows(2, note=noise(2)), commit(2))
    topic.remove_before(start)
    assert topic.recovered() == Progress(commit(2), catalog())


def test_capture_begins_a_new_stream_if_its_catalog_is_gone_and_appliers_notice(topic, caplog):
    topic.capture(*START)
    after = progress(topic.read())
    topic.remove_before(after.commit.route["offset"])
    assert topic.recovered() is None
    assert "a new stream begins" in caplog.text
    topic.capture(catalog(), commit(5, "second"))
    with pytest.raises(Fatal, match=f"new stream.*{ADVICE}"):
        topic.read(after)
    joined, first = topic.read(after, start_over=True)
    assert (joined, first.version) == (Joined(catalog()), 5)


def test_a_topic_that_was_deleted_and_made_again_is_noticed_by_both_ends(topic):
    target = topic.capture(*START)
    stream = topic.applier().read(None)
    after = progress(until_commit(stream, 1))
    topic.delete()
    with pytest.raises(Fatal, match="does not exist"):
        topic.read(after)

    topic.capture(catalog(), commit(1, "second"), rows(2), commit(2, "second"))
    with pytest.raises(Unavailable):
        until_commit(stream, 2)
    with pytest.raises(Fatal, match=f"deleted and made again.*{ADVICE}"):
        topic.read(after)
    with pytest.raises(Unavailable):
        send(target, commit(2))
    with pytest.raises(Fatal, match="was deleted while capture wrote"):
        target.recover()
    assert unrouted(topic.read(after, start_over=True)) == [Joined(catalog()), commit(2, "second")]


def test_a_target_that_was_filled_straight_from_mysql_is_refused(topic):
    topic.capture(*START)
    with pytest.raises(Fatal, match="not filled from it"):
        topic.read(Progress(commit(1), catalog()))


def ask(topic, name=ORDERS, times=1):
    """As an applier does that runs once."""
    source = topic.applier(once=True)
    source.acknowledge(list(source.read(None))[-1])
    for _ in range(times):
        source.request_copy(name, "joined late")
    source.close()


def wanted(target):
    target.flush()
    return target.wanted_copies()


def test_a_request_reaches_a_running_capture_once(topic):
    target = topic.capture(*START)
    assert target.wanted_copies() == {}
    ask(topic, times=100)
    assert eventually(lambda: wanted(target)) == {ORDERS: "joined late"}
    assert topic.bounds(".requests") == (0, 1)


def test_a_request_stays_open_across_restarts_until_a_commit_answers_it(topic):
    topic.capture(*START)
    topic.produce(b"not a request", ".requests")
    ask(topic)
    ask(topic)
    answer = catalog("orders_2", State.COPYING)
    target = topic.capture(answer)
    assert target.wanted_copies() == {ORDERS: "joined late"}
    target = topic.capture()
    assert target.wanted_copies() == {ORDERS: "joined late"}
    send(target, answer, commit(2))
    assert target.wanted_copies() == {}
    assert topic.capture().wanted_copies() == {}

    ask(topic)
    assert topic.capture().wanted_copies() == {ORDERS: "joined late"}


def test_an_applier_that_has_read_ahead_does_not_ask_for_the_answer_again(topic):
    topic.capture(*START, catalog("orders_2", State.COPYING), commit(2))
    source = topic.applier(once=True)
    source.acknowledge(list(source.read(None))[1])
    source.request_copy(ORDERS, "joined late")
    source.close()
    assert topic.bounds(".requests") == (0, 1)
    assert topic.capture().wanted_copies() == {}


def test_a_request_follows_its_table_through_a_rename(topic):
    topic.capture(*START)
    ask(topic)
    renamed = replace(catalog().tables["orders_1"], name=Name("shop", "sales"))
    target = topic.capture(Catalog(2, {"orders_1": renamed}), commit(2))
    assert target.wanted_copies() == {renamed.name: "joined late"}


def test_a_request_to_an_earlier_stream_is_not_served(topic):
    topic.capture(*START)
    ask(topic)
    topic.delete()
    assert topic.capture(catalog(), commit(1, "second")).wanted_copies() == {}
