"""Messages go through a topic unchanged, once each, whichever capture wrote them."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
from kafka import TopicPartition
from kafka.record.util import crc32c_c

from changes.catalog import Catalog, Wait
from changes.errors import Fatal, Unavailable
from changes.kafka import writer
from changes.kafka.partition import Partition
from changes.kafka.source import KafkaSource
from changes.kafka.target import KafkaTarget
from changes.messages import Commit, Copied, Progress, Rewind, Rows
from changes.schema import Name
from tests.support.kafka_streams import (
    Topic,
    catalog,
    commit,
    committed,
    eventually,
    noise,
    progress,
    rows,
    send,
    table,
    unrouted,
    until_commit,
)

START = [catalog(), commit(1)]


@pytest.fixture
def topic(kafka):
    with Topic(kafka) as topic:
        yield topic


def leave_a_tail(target, row):
    """Three whole batches go out, so the first message is in the topic and the next is cut off."""
    send(target, rows(row), rows(row + 1, note=noise(3.5)))


def test_every_kind_of_message_arrives_as_it_was_sent(topic):
    in_chunks = pa.concat_tables([table(1, 2, 3).slice(1), table(4, note=None)])
    other = pa.table({"n": pa.array([None, 1], pa.decimal256(65, 30))})
    sent = [
        *START,
        Copied("orders_1", table(7, 8)),
        Rows({"orders_1": in_chunks, "é_2": other, "empty_3": table()}),
        Rows({}),
        replace(commit(9), copied={"orders_1": (2, 10)}),
        Catalog(),
        commit(10),
    ]
    topic.capture(*sent)
    assert unrouted(topic.read()) == sent


@pytest.mark.parametrize("megabytes", [40, pytest.param(1024, marks=pytest.mark.long)])
def test_a_huge_row_fits_a_stock_broker(topic, megabytes):
    topic.create()
    sent = [*START, rows(2, note=os.urandom(megabytes << 20)), commit(2)]
    topic.capture(*sent)
    arrived = unrouted(topic.read()) == sent  # Not in the assert, which would print the row.
    assert arrived
    topic.delete()


def test_a_catalog_and_a_commit_larger_than_a_record_are_recovered(topic):
    waiting = {Name("shop", f"t{n}"): Wait(os.urandom(500).hex()) for n in range(3000)}
    large = Progress(replace(commit(1), checkpoint={"xa": noise(3)}), Catalog(1, {}, waiting))
    topic.capture(large.catalog, large.commit)
    recovered = topic.recovered() == large
    assert recovered


def test_a_small_transaction_takes_few_bytes(topic):
    topic.capture(*START, rows(2), commit(2))
    assert sum(map(len, topic.values()[-2:])) < 800


def test_batch_checksums_are_computed_natively():
    assert crc32c_c


def test_capture_resumes_from_the_last_commit_and_its_catalog(topic):
    assert topic.recovered() is None
    leave_a_tail(topic.capture(*START, catalog("orders_2"), commit(2), rows(3), commit(3)), 4)
    assert topic.recovered() == Progress(commit(3), catalog("orders_2"))


def test_capture_reads_only_the_end_of_the_topic(topic, monkeypatch):
    busy = [m for n in range(2, 200) for m in (rows(n), commit(n))]
    topic.capture(*START, *busy, catalog("orders_2"), commit(200))
    offsets, fetch = [], Partition.fetch

    def watched(partition, offset, *rest, **options):
        offsets.append(offset)
        return fetch(partition, offset, *rest, **options)

    monkeypatch.setattr(Partition, "fetch", watched)
    assert topic.recovered() == Progress(commit(200), catalog("orders_2"))
    assert min(offsets) > 300


def test_an_applier_resumes_after_any_commit(topic):
    topic.capture(*START, rows(2), commit(2))
    topic.capture(rows(3), commit(3), commit(4))
    everything = topic.read()
    for index, message in enumerate(everything, 1):
        if isinstance(message, Commit):
            assert topic.read(progress(everything[:index])) == everything[index:]


def test_the_tail_of_a_dead_capture_is_rewound(topic):
    stream = topic.applier().read
    leave_a_tail(topic.capture(*START), 2)
    topic.capture(rows(5), commit(5))
    expected = [*START, rows(2), Rewind(), rows(5), commit(5)]
    assert unrouted(until_commit(stream(None), 5)) == expected
    assert unrouted(topic.read()) == expected


def test_once_ends_at_the_last_commit_that_was_there_at_its_start(topic):
    target = topic.capture(*START)
    leave_a_tail(target, 2)
    stream = topic.applier(once=True).read(None)
    first = next(stream)
    send(target, commit(3))
    assert unrouted([first, *stream]) == START


def test_an_idle_topic_yields_none_and_then_what_arrives(topic):
    target = topic.capture(*START)
    stream = topic.applier().read(None)
    until_commit(stream, 1)
    assert [next(stream), next(stream)] == [None, None]
    send(target, rows(2), commit(2))
    assert unrouted(until_commit(stream, 2)) == [rows(2), commit(2)]


def test_an_older_capture_stops_and_its_late_commit_is_void(topic):
    older = topic.capture(*START)
    newer = topic.capture()
    with pytest.raises(Fatal, match="newer capture"):
        send(older, rows(66), commit(66))
    assert topic.read(progress(topic.read())) == []
    assert unrouted(topic.read()) == START

    send(newer, rows(2), commit(2))
    assert unrouted(topic.read()) == [*START, rows(2), commit(2)]


def test_capture_does_not_resume_from_a_void_commit(topic):
    older = topic.capture(*START)
    topic.capture(rows(2), commit(2))
    with pytest.raises(Fatal, match="newer capture"):
        send(older, rows(66), commit(66))
    assert topic.recovered() == Progress(commit(2), catalog())


def test_a_displaced_catalog_is_found_where_it_was_written_again(topic):
    older, newer = topic.capture(*START), topic.capture()
    with pytest.raises(Fatal, match="newer capture"):
        send(older, catalog("orders_66"), commit(66))
    send(newer, catalog("orders_2"), commit(2))
    assert topic.recovered() == Progress(commit(2), catalog("orders_2"))


def test_an_older_capture_cannot_take_the_topic_back_after_an_error(topic):
    older, _ = topic.capture(*START), topic.capture()
    before = topic.bounds()
    with pytest.raises(Fatal, match="newer capture"):
        older.recover()
    assert topic.bounds() == before


def test_the_later_capture_wins_even_if_its_clock_is_behind(topic, monkeypatch):
    older = topic.capture(*START)
    monkeypatch.setattr("changes.kafka.target.time.time_ns", lambda: 5000)
    topic.capture(commit(2))
    with pytest.raises(Fatal, match="newer capture"):
        send(older, commit(66))


def test_a_late_claim_makes_capture_start_again_from_its_last_commit(topic):
    target = topic.capture(*START)
    leave_a_tail(target, 2)
    with topic.partition() as partition:
        writer.claim(partition, writer=1)
    with pytest.raises(Unavailable, match="older capture"):
        send(target, commit(3))
    assert target.recover() == Progress(commit(1), catalog())
    send(target, rows(4), commit(4))
    assert committed(topic.read()) == [*START, rows(4), commit(4)]


def test_captures_that_race_leave_one_unbroken_stream(topic):
    topic.capture(*START)
    last = 400

    def capture():
        with closing(KafkaTarget(topic.url)) as target:

            def attempt():
                for version in range(target.recover().commit.version + 1, last + 1):
                    target.apply(rows(version))
                    target.apply(commit(version))
                target.flush()
                return True

            eventually(attempt)

    with ThreadPoolExecutor(6) as pool:
        runs = []
        for started in range(6):
            eventually(lambda started=started: topic.bounds()[1] > 60 * started)
            runs += [pool.submit(capture)]
    errors = [run.exception() for run in runs if run.exception()]
    assert errors
    assert all("newer capture" in str(error) for error in errors)
    expected = [m for n in range(2, last + 1) for m in (rows(n), commit(n))]
    assert committed(topic.read()) == [*START, *expected]


@pytest.mark.parametrize("named", [False, True])
def test_the_group_has_the_offset_of_the_acknowledged_commit(topic, named):
    topic.capture(*START, rows(2), commit(2), rows(3), commit(3))
    url = topic.url + f"?group={topic.name}-named" * named
    source = KafkaSource(url, once=True, group=topic.name)
    with closing(source), topic.admin() as admin:
        source.acknowledge(list(source.read(None))[3])
        group = topic.name + "-named" * named
        offsets = eventually(lambda: group_offsets(admin, group))
    assert topic.bounds()[1] - offsets[TopicPartition(topic.name, 0)].offset == 2


def group_offsets(admin, group):
    if group in {listed["group_id"] for listed in admin.list_groups()}:
        return admin.list_group_offsets(group)[group]
    return None


def test_the_example_in_the_manual_reads_a_topic_without_binhouse(topic, tmp_path):
    older = topic.capture(*START, rows(2, 3), commit(3))
    leave_a_tail(older, 66)
    newer = topic.capture()
    with pytest.raises(Fatal):
        send(older, commit(67))
    send(newer, Copied("orders_1", table(4, note=noise(2))), commit(4))
    send(newer, Rows({"orders_1": table(5), "items_2": table(6, 7, 8)}), commit(8))
    leave_a_tail(newer, 68)

    manual = (Path(__file__).parents[1] / "docs" / "kafka.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.S)
    no_binhouse = "import sys; sys.modules.update(changes=None, binhouse=None)\n"
    command = [sys.executable, "-c", no_binhouse + example, topic.broker.address, topic.name]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert done.stdout.splitlines() == [
        "3 rows orders_1 2",
        "4 copied orders_1 1",
        "8 rows orders_1 1",
        "8 rows items_2 3",
    ], done.stderr
