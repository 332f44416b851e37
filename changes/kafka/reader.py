"""Turn records back into messages. `changes.kafka.records` has the rules."""

import logging
from dataclasses import replace
from typing import NamedTuple

from changes.kafka import payloads
from changes.kafka.records import Joiner, Kind, Record
from changes.messages import Commit, Message, Rewind

log = logging.getLogger(__name__)


class Route(NamedTuple):
    """Where a commit's last record is, and how to know it again."""

    topic_id: str
    offset: int
    checksum: int
    fork: str = ""
    """Added to the origin once a target has read records that Kafka then lost.

    Capture gives out their versions and stored names again, so to that target it is a new stream.
    """


def routed(commit: Commit, last: Record, topic_id: str, fork: str) -> Commit:
    route = Route(topic_id, last.offset, last.checksum, fork)
    return replace(commit, origin=commit.origin + fork, route=route._asdict())


class Reader:
    def __init__(self, after: Route) -> None:
        self._topic_id, self._fork = after.topic_id, after.fork
        self._committed = after.checksum
        self._joiner = Joiner(after.checksum)

    def take(self, record: Record) -> Message | None:
        if not record.counts:
            log.info("Offset %d is void: it was written for offset %d.", record.offset, record.at)
            return None
        if record.piece.kind is Kind.CLAIM:
            self._joiner.restart(self._committed)
            return Rewind()
        payload = self._joiner.add(record)
        if payload is None or record.piece.kind is Kind.REMINDER:
            return None
        message = payloads.decode(record, payload)
        if isinstance(message, Commit):
            self._committed = record.checksum
            return routed(message, record, self._topic_id, self._fork)
        return message
