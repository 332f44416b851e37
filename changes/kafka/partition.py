"""Append to a topic's one partition and read it, on its leader."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kafka import errors
from kafka.protocol.consumer import FetchRequest, ListOffsetsRequest
from kafka.protocol.producer import ProduceRequest
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from changes.errors import Unavailable
from changes.kafka.address import Address
from changes.kafka.connection import BROKER_TIMEOUT_MS, DECODING_ERRORS, Connection, check
from changes.kafka.topics import BATCH_BYTES, Topic

_EARLIEST, _LATEST = -2, -1
_ALL_REPLICAS = -1
_BATCH_FORMAT = 2
_FETCH_BYTES = 4 << 20
_BACKWARD_STEP = 32
_LEADER_SECONDS = 5
_WITHHELD_FETCHES = 20
_TRIES_WHEN_DAMAGED = 3


class Entry(NamedTuple):
    offset: int
    value: bytes
    """Empty if there is none, or if its batch is damaged."""


class Fetched(NamedTuple):
    entries: list[Entry]
    end: int
    """The offset that follows the partition's last record."""


class Appended(NamedTuple):
    offset: int
    """Of the first record."""
    start: int
    """The first offset that retention has left."""


class Partition:
    def __init__(self, address: Address, topic: Topic) -> None:
        self.topic = topic
        self._leader = Connection(address, topic.leader)
        self._withheld = 0

    def close(self) -> None:
        self._leader.close()

    def bounds(self) -> tuple[int, int]:
        """The first offset, and the one that follows the last."""
        return self._offset(_EARLIEST), self._offset(_LATEST)

    def begin_append(self, values: Sequence[bytes]) -> None:
        """They land side by side or not at all. `finish_append` must be the next call."""
        batch = MemoryRecordsBuilder(_BATCH_FORMAT, compression_type=0, batch_size=BATCH_BYTES)
        now = int(time.time() * 1000)
        for value in values:
            if not batch.append(now, None, value):
                raise ValueError("The records do not fit in one batch")
        batch.close()
        data = ProduceRequest.TopicProduceData
        topic = data(
            name=self.topic.name,
            topic_id=self.topic.id,
            partition_data=[data.PartitionProduceData(index=0, records=batch.buffer())],
        )
        self._leader.send(
            ProduceRequest(acks=_ALL_REPLICAS, timeout_ms=BROKER_TIMEOUT_MS, topic_data=[topic])
        )

    def finish_append(self) -> Appended:
        [answer] = self._leader.receive().responses[0].partition_responses
        check(answer.error_code, f"write to topic {self.topic.name}", answer.error_message)
        return Appended(answer.base_offset, answer.log_start_offset)

    def append(self, values: Sequence[bytes]) -> Appended:
        self.begin_append(values)
        return self.finish_append()

    def fetch(self, offset: int, wait_ms: int = 0, size: int = _FETCH_BYTES) -> Fetched:
        """About `size` bytes from `offset` on, and at least one record if there is any."""
        # Damage on the way here passes. Only what the broker has stored is worth stopping for.
        for _ in range(_TRIES_WHEN_DAMAGED):
            fetched = self._fetch(offset, wait_ms, size)
            # No checksum covers a batch's offset.
            if all(e.value and e.offset == n for n, e in enumerate(fetched.entries, offset)):
                break
        return fetched

    def _fetch(self, offset: int, wait_ms: int, size: int) -> Fetched:
        wanted = FetchRequest.FetchTopic.FetchPartition(
            partition=0,
            current_leader_epoch=self.topic.leader_epoch,
            fetch_offset=offset,
            partition_max_bytes=size,
        )
        topic = FetchRequest.FetchTopic(
            topic=self.topic.name, topic_id=self.topic.id, partitions=[wanted]
        )
        response = self._leader.ask(
            FetchRequest(max_wait_ms=wait_ms, min_bytes=1, topics=[topic], forgotten_topics_data=[])
        )
        doing = f"read topic {self.topic.name} at offset {offset}"
        check(response.error_code, doing)
        if not response.responses:  # The client is over its quota.
            time.sleep(min(response.throttle_time_ms / 1000, 0.25))
            return Fetched([], offset + 1)
        [answer] = response.responses[0].partitions
        check(answer.error_code, doing)
        entries = [entry for entry in _entries(answer.records, offset) if entry.offset >= offset]
        if not entries and answer.records:
            # Whole batches always hold the offset that was asked for, unless they are damaged.
            entries = [Entry(offset, b"")]
        withheld = not entries and offset < answer.high_watermark
        self._withheld = self._withheld + 1 if withheld else 0
        if self._withheld > _WITHHELD_FETCHES:
            raise Unavailable(
                f"Kafka has offset {offset} of topic {self.topic.name}, but does not hand it out."
                " If this lasts, the broker's log is damaged."
            )
        return Fetched(entries, answer.high_watermark)

    def forward(self, start: int, end: int) -> Iterator[Entry]:
        while start < end:
            fetched = self.fetch(start, wait_ms=100, size=BATCH_BYTES)
            if not fetched.entries and fetched.end < end:
                raise Unavailable(f"Topic {self.topic.name} became shorter while it was read.")
            for entry in fetched.entries:
                start = entry.offset + 1
                if entry.offset < end:
                    yield entry

    def backward(self, start: int, end: int) -> Iterator[Entry]:
        for stop in range(end, start, -_BACKWARD_STEP):
            yield from reversed(list(self.forward(max(start, stop - _BACKWARD_STEP), stop)))

    def _offset(self, which: int) -> int:
        wanted = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition(
            partition_index=0, current_leader_epoch=self.topic.leader_epoch, timestamp=which
        )
        topics = [ListOffsetsRequest.ListOffsetsTopic(name=self.topic.name, partitions=[wanted])]
        # A broker names itself as a new topic's leader a moment before it acts as one.
        deadline = time.monotonic() + _LEADER_SECONDS
        while True:
            request = ListOffsetsRequest(topics=topics, timeout_ms=BROKER_TIMEOUT_MS)
            [answer] = self._leader.ask(request).topics[0].partitions
            if not errors.for_code(answer.error_code).retriable or time.monotonic() > deadline:
                break
            time.sleep(0.02)
        check(answer.error_code, f"show the offsets of topic {self.topic.name}")
        offset: int = answer.offset
        return offset


def _entries(data: bytes | None, offset: int) -> Iterator[Entry]:
    """Ends with an empty entry at the first damaged batch: no later length can be trusted."""
    try:
        for batch in MemoryRecords(data or b""):
            if not batch.validate_crc():
                raise errors.CorruptRecordError
            for record in batch:
                yield Entry(record.offset, record.value or b"")
                offset = max(offset, record.offset + 1)
    except DECODING_ERRORS:
        yield Entry(offset, b"")
