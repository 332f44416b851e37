"""Capture's end of a topic."""

import logging
import time
from contextlib import ExitStack, closing

from changes.catalog import Catalog
from changes.errors import Fatal
from changes.kafka import payloads, tail, topics
from changes.kafka.address import parse
from changes.kafka.partition import Partition
from changes.kafka.records import Kind, Splitter
from changes.kafka.requests import Inbox
from changes.kafka.topics import Topic
from changes.kafka.writer import Writer, claim, yield_to_newer
from changes.messages import Commit, Joined, Message, Progress, Rewind
from changes.repairs import Repair
from changes.schema import Name

log = logging.getLogger(__name__)

_REQUEST_POLL_SECONDS = 0.5
# A catalog is repeated after a quarter of the topic's retention, or sooner, after these.
_REMINDER_SECONDS = 600
_REMINDER_BYTES = 256 << 20


class KafkaTarget:
    flush_interval = 0.0
    """A commit is sent at once. `flush` only waits for the broker's answer."""

    def __init__(self, url: str) -> None:
        self._address = parse(url)
        self._connections = ExitStack()
        self._splitter = Splitter()
        self._topic: Topic | None = None
        self._rank = 0
        self._wanted: dict[Name, str] = {}

    def close(self) -> None:
        self._connections.close()

    def recover(self) -> Progress | None:
        self._connections.close()
        partition = self._connect(self._find_topic())
        self._retention = topics.checked_retention(self._address, self._address.topic)
        requests = self._connect(topics.find_or_create(self._address, self._address.requests_topic))

        progress = self._take_over(partition)
        self._origin = progress.commit.origin if progress else ""
        self._catalog = self._committed_catalog = progress.catalog if progress else Catalog()
        # Each run repeats the catalog with its first commit.
        self._catalog_time = float("-inf")
        self._bytes_since_catalog = 0

        self._inbox = Inbox(requests)
        self._polled = time.monotonic()
        self._wanted = self._inbox.open_requests(self._origin, self._catalog)
        return progress

    def apply(self, message: Message) -> None:
        match message:
            case Rewind():
                self.flush()
                self.recover()
            case Commit():
                self._commit(message)
            case Joined():
                raise Fatal("A topic can be filled only straight from MySQL.")
            case Catalog():
                self._catalog = message
                self._write_catalog(*payloads.encode(message))
            case _:
                self._write(*payloads.encode(message))

    def flush(self) -> None:
        self._writer.settle()
        self._update_wanted()

    def wanted_copies(self) -> dict[Name, str]:
        return self._wanted

    def open_requests(self, progress: Progress) -> tuple[dict[Name, str], list[Repair]]:
        return {}, self._inbox.open_repairs(progress.commit.repaired)

    def _connect(self, topic: Topic) -> Partition:
        return self._connections.enter_context(closing(Partition(self._address, topic)))

    def _find_topic(self) -> Topic:
        name = self._address.topic
        if self._topic is None:
            self._topic = topics.find_or_create(self._address, name)
            return self._topic
        topic = topics.find(self._address, name)
        if topic is None or topic.id != self._topic.id:
            raise Fatal(
                f"Topic {name} was deleted while capture wrote to it. Start capture again to begin"
                " a new stream, and then each applier with --start-over."
            )
        return topic

    def _take_over(self, partition: Partition) -> Progress | None:
        name = partition.topic.name
        start, end = partition.bounds()
        found = tail.survey(partition, start, end)
        if start < end and not found.writer:
            raise Fatal(f"Topic {name} holds records that are not from binhouse. Name another.")
        # The clock still orders two captures if the topic has lost what the first one wrote.
        self._rank = self._rank or max(time.time_ns() // 1000, found.writer + 1)
        yield_to_newer(partition, self._rank, found.writer)

        offset = claim(partition, self._rank)
        if offset != end:  # Another capture went on writing until the claim stopped it.
            found = tail.survey(partition, start, offset)
            yield_to_newer(partition, self._rank, found.writer)

        progress = tail.progress(partition, start, found)
        if progress is None and (start or found.commit):
            log.warning(
                "Topic %s no longer holds a commit and its catalog, so a new stream begins with new"
                " copies. Each applier needs --start-over. Consider a longer retention.",
                name,
            )
        after = found.commit[-1].checksum if progress else 0
        self._writer = Writer(partition, self._rank, offset, after)
        return progress

    def _commit(self, commit: Commit) -> None:
        if self._reminder_is_due():
            self._write_catalog(Kind.REMINDER, payloads.encode(self._catalog)[1])
        self._write(*payloads.encode(commit))
        self._writer.send()
        self._origin, self._committed_catalog = commit.origin, self._catalog
        self._update_wanted()

    def _reminder_is_due(self) -> bool:
        age = time.monotonic() - self._catalog_time
        return (
            age > min(self._retention.seconds / 4, _REMINDER_SECONDS)
            or self._bytes_since_catalog > min(self._retention.bytes / 4, _REMINDER_BYTES)
            or self._writer.catalog_removed
        )

    def _write_catalog(self, kind: Kind, payload: memoryview) -> None:
        self._write(kind, payload)
        self._catalog_time, self._bytes_since_catalog = time.monotonic(), 0

    def _write(self, kind: Kind, payload: memoryview) -> None:
        for piece in self._splitter.split(kind, payload):
            self._writer.add(piece)
            self._bytes_since_catalog += len(piece.data)

    def _update_wanted(self) -> None:
        if time.monotonic() - self._polled > _REQUEST_POLL_SECONDS:
            self._inbox.poll()
            self._polled = time.monotonic()
        self._wanted = self._inbox.open_requests(self._origin, self._committed_catalog)
