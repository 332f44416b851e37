"""Brokers that die, and disks that lose or change what was written."""

import base64
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from binhouse.demo.child import free_port
from changes.errors import Fatal, Unavailable
from changes.kafka import topics
from changes.kafka.address import parse
from changes.kafka.source import KafkaSource
from changes.kafka.target import KafkaTarget
from changes.messages import Commit, Joined, Progress
from tests.support.kafka_broker import KafkaBroker
from tests.support.kafka_streams import (
    Topic,
    catalog,
    commit,
    committed,
    eventually,
    progress,
    rows,
    send,
    unrouted,
)

START = [catalog(), commit(1)]


@pytest.fixture(scope="module")
def broker():
    with KafkaBroker({"log.retention.check.interval.ms": 200, "log.initial.task.delay.ms": 0}) as b:
        yield b


def transaction(version):
    return [rows(version, note=b"x" * (version % 50 == 0) * 600_000), commit(version)]


class Load:
    """A capture and an applier that start again after passing trouble, as the run loop does."""

    def __init__(self, url):
        self._url = url
        self.stopping = threading.Event()
        self.written = 1
        self.applied = []
        self.restarts = {"capture": -1, "apply": -1}

    def capture(self):
        def attempt():
            self.restarts["capture"] += 1
            self.written = target.recover().commit.version
            while not self.stopping.wait(0.002):
                self.written += 1
                for message in transaction(self.written):
                    target.apply(message)
            send(target, commit(self.written + 1, "last"))
            return True

        with closing(KafkaTarget(self._url)) as target:
            eventually(attempt)

    def apply(self):
        def attempt():
            self.restarts["apply"] += 1
            pending = []
            for message in filter(None, source.read(self.applied and progress(self.applied))):
                pending.append(message)
                if isinstance(message, Commit):
                    self.applied += pending
                    pending = []
                    if message.origin == "last":
                        return True
            return False

        with closing(KafkaSource(self._url, once=False)) as source:
            eventually(attempt)

    def wait_for_more(self):
        goal = len(self.applied) + 200
        eventually(lambda: len(self.applied) > goal)


@contextmanager
def unbroken_stream(url):
    """Checks that both ends met trouble, and that each transaction arrived exactly once."""
    with closing(KafkaTarget(url)) as first:
        eventually(lambda: first.recover() is None)
        send(first, *START)
    load = Load(url)
    pool = ThreadPoolExecutor(2)
    runs = [pool.submit(load.capture), pool.submit(load.apply)]
    try:
        load.wait_for_more()
        yield load
        load.wait_for_more()
    finally:
        load.stopping.set()
        for run in runs:
            run.result()
    assert min(load.restarts.values()) > 0
    expected = [m for version in range(2, load.written + 1) for m in transaction(version)]
    assert committed(load.applied)[:-1] == START + expected


def test_nothing_is_lost_or_doubled_when_the_broker_is_killed_under_load(broker):
    with unbroken_stream(Topic(broker).url):
        broker.kill()
        broker.start()


def test_a_lost_tail_is_written_again_and_stops_only_an_applier_that_had_read_it(broker):
    with Topic(broker) as topic:
        target = topic.capture(*START, rows(2), commit(2))
        behind, kept = progress(topic.read()), topic.segment().stat().st_size
        send(target, rows(3), commit(3), rows(4), commit(4))
        ahead = progress(topic.read())

        broker.kill()
        os.truncate(topic.segment(), kept)
        broker.start()
        with pytest.raises(Unavailable):
            send(target, rows(5), commit(5))
        assert eventually(target.recover) == Progress(commit(2), catalog())
        with pytest.raises(Fatal, match="lost the target's last commit"):
            topic.read(ahead)

        # An equal commit at the very same offset is not the one that the applier has.
        send(target, rows(3, 4), commit(4))
        assert progress(topic.read()).commit.route["offset"] == ahead.commit.route["offset"]
        with pytest.raises(Fatal, match="lost the target's last commit"):
            topic.read(ahead)
        assert unrouted(topic.read(behind)) == [rows(3, 4), commit(4)]
        joined = topic.read(ahead, start_over=True)
        origin = joined[1].origin
        assert origin != ahead.commit.origin
        assert unrouted(joined) == [Joined(catalog()), commit(4, origin)]
        send(target, commit(5))
        assert unrouted(topic.read(progress(joined))) == [commit(5, origin)]


@pytest.mark.parametrize(
    ("place", "error"), [(9, Unavailable), (100, Fatal)], ids=["length", "row"]
)
def test_a_byte_that_changed_on_the_brokers_disk_stops_the_applier(broker, place, error):
    with Topic(broker) as topic:
        target = topic.capture(*START)
        offset, position = topic.bounds()[1], topic.segment().stat().st_size + place
        send(target, rows(2), commit(2), rows(3), commit(3))
        with topic.segment().open("r+b") as file:
            byte = os.pread(file.fileno(), 1, position)
            os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), position)
        with pytest.raises(error, match=f"offset {offset}"):
            topic.read()


def test_real_retention_leaves_a_live_topic_its_catalog(broker):
    with Topic(broker) as topic:
        topic.create(retention_ms=4000, segment_ms=200)
        target = topic.capture(*START)
        versions = iter(range(2, 1 << 30))
        # Until the first catalog is gone, with no commit that could have heard of it.
        eventually(lambda: send(target, commit(next(versions))) or topic.bounds()[0] > 2)
        assert eventually(topic.read)[0] == Joined(catalog())


@pytest.fixture
def cluster():
    """Three brokers. The first is also the controller."""
    name = base64.urlsafe_b64encode(uuid.uuid4().bytes).rstrip(b"=").decode()
    controller = f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        brokers = []
        for node in (1, 2, 3):
            settings = {"node.id": node, "controller.quorum.voters": f"1@{controller}"}
            broker = KafkaBroker(settings, [f"--cluster-id={name}"])
            listeners = f"CLIENT://{broker.address},INTERNAL://127.0.0.1:{free_port()}"
            settings["advertised.listeners"] = listeners
            settings["listeners"] = listeners + f",CONTROLLER://{controller}" * (node == 1)
            settings["process.roles"] = "broker" + ",controller" * (node == 1)
            brokers.append(stack.enter_context(broker))
        yield brokers


@pytest.mark.long
def test_both_ends_follow_a_leader_that_fails_over(cluster):
    def led_by_a_plain_broker():
        name = uuid.uuid4().hex
        found = topics.find_or_create(parse(cluster[0].url(name)), name)
        return found.leader.port != cluster[0].port and found

    topic = eventually(led_by_a_plain_broker)
    [leader] = [broker for broker in cluster if broker.port == topic.leader.port]
    with unbroken_stream(f"kafka://{leader.address},{cluster[0].address}/{topic.name}"):
        leader.kill()
