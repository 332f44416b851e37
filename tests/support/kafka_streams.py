"""Made-up messages, and both ends of a topic, for testing the transport without MySQL."""

import random
import time
import uuid
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.errors import CoordinatorLoadInProgressError, CoordinatorNotAvailableError

from changes.catalog import Catalog, State, Table
from changes.errors import Unavailable
from changes.kafka import topics
from changes.kafka.address import parse
from changes.kafka.partition import Partition
from changes.kafka.source import KafkaSource
from changes.kafka.target import KafkaTarget
from changes.messages import Commit, Joined, Progress, Rewind, Rows
from changes.schema import Column, Definition, Name

ORDERS = Name("shop", "orders")
PATIENCE = 120  # Only a hang should reach this.


def catalog(stored="orders_1", state=State.LIVE):
    columns = (Column("id", "id_1", "bigint", False), Column("note", "note_2", "longblob", True))
    definition = Definition(columns, ("id_1",), "PRIMARY", (), "utf8mb4_bin", "innodb", 2)
    return Catalog(
        int(stored.rpartition("_")[2]), {stored: Table(stored, ORDERS, definition, state)}
    )


def table(*ids, note=b"note"):
    return pa.table(
        {
            "id_1": pa.array(ids, pa.int64()),
            "note_2": pa.array([note] * len(ids), pa.large_binary()),
            "_sign": pa.array([1] * len(ids), pa.int8()),
            "_version": pa.array(ids, pa.uint64()),
        }
    )


def rows(*ids, note=b"note"):
    return Rows({"orders_1": table(*ids, note=note)})


def noise(megabytes):
    """Bytes that do not compress."""
    return random.Random(megabytes).randbytes(int(megabytes * (1 << 20)))


def commit(version, origin="first"):
    return Commit(version, origin, {"position": version}, as_of=1.5)


def send(target, *messages):
    for message in messages:
        target.apply(message)
    target.flush()


def unrouted(messages):
    return [replace(m, route={}) if isinstance(m, Commit) else m for m in messages]


def progress(messages):
    """What a store would hold after these."""
    last = max(i for i, message in enumerate(messages) if isinstance(message, Commit))
    current = [m for m in messages[:last] if isinstance(m, Catalog | Joined)] or [catalog()]
    return Progress(messages[last], getattr(current[-1], "catalog", current[-1]))


def committed(messages):
    """What is left once each `Rewind` has been obeyed and the uncommitted tail dropped."""
    kept, pending = [], []
    for message in messages:
        pending = [] if isinstance(message, Rewind) else [*pending, message]
        if isinstance(message, Commit):
            kept, pending = kept + pending, []
    return unrouted(kept)


def eventually(attempt):
    """The first true result, trying again after passing trouble as the run loop does."""
    deadline, trouble = time.monotonic() + PATIENCE, None
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except (Unavailable, CoordinatorLoadInProgressError, CoordinatorNotAvailableError) as error:
            trouble = error
        time.sleep(0.05)
    raise AssertionError("It never happened") from trouble


def until_commit(stream, version):
    """The messages of a `read` that does not end, up to that commit."""
    deadline, messages = time.monotonic() + PATIENCE, []
    for message in stream:
        assert time.monotonic() < deadline, f"No commit {version} after {messages}"
        if message is not None:
            messages.append(message)
        if isinstance(message, Commit) and message.version == version:
            return messages
    raise AssertionError(f"The stream ended after {messages}")


class Topic:
    """A name that no other test uses. Closes the captures and appliers that it gave out."""

    def __init__(self, broker, name=None):
        self.broker = broker
        self.name = name or f"t{uuid.uuid4().hex[:12]}"
        self.url = broker.url(self.name)
        self._opened = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._opened:
            each.close()

    def capture(self, *messages):
        target = KafkaTarget(self.url)
        self._opened.append(target)
        target.recover()
        send(target, *messages)
        return target

    def recovered(self):
        """Where a new capture would go on."""
        with closing(KafkaTarget(self.url)) as target:
            return target.recover()

    def applier(self, once=False, **options):
        self._opened.append(KafkaSource(self.url, once, **options))
        return self._opened[-1]

    def read(self, after=None, **options):
        with closing(KafkaSource(self.url, once=True, **options)) as source:
            return [message for message in source.read(after) if message is not None]

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.broker.address)

    def create(self, partitions=1, **settings):
        configs = {name.replace("_", "."): str(value) for name, value in settings.items()}
        with self.admin() as admin:
            wanted = {self.name: {"num_partitions": partitions, "configs": configs}}
            admin.create_topics(wanted, wait_for_metadata=True)

    def delete(self):
        with self.admin() as admin:
            admin.delete_topics([self.name])
        eventually(lambda: topics.find(parse(self.url), self.name) is None)

    def remove_before(self, offset):
        """What retention does, at a chosen moment and place."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(self.name, 0): offset})

    def produce(self, value, suffix=""):
        """Write as any other Kafka client would. Returns the offset."""
        with closing(KafkaProducer(bootstrap_servers=self.broker.address)) as producer:
            return producer.send(self.name + suffix, value).get(PATIENCE).offset

    def partition(self, suffix=""):
        address = parse(self.url)
        return closing(Partition(address, topics.find(address, self.name + suffix)))

    def bounds(self, suffix=""):
        with self.partition(suffix) as partition:
            return partition.bounds()

    def values(self):
        with self.partition() as partition:
            return [entry.value for entry in partition.forward(*partition.bounds())]

    def segment(self):
        """The broker's one file of records."""
        [path] = (self.broker.folder / "data" / f"{self.name}-0").glob("*.log")
        return path
