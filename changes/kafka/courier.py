"""What an applier tells Kafka: its offset, for lag tools, and its requests for new copies.

Both go by a thread of their own. Neither may hold up the applier, and both can simply be repeated.
"""

import logging
import threading
import time
from contextlib import closing

from kafka.protocol.consumer import OffsetCommitRequest
from kafka.protocol.metadata import FindCoordinatorRequest

from changes.errors import Fatal, Unavailable
from changes.kafka import topics
from changes.kafka.address import Address, Broker
from changes.kafka.connection import Connection, ask_any, check
from changes.kafka.partition import Partition
from changes.kafka.requests import Request

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
# In case the requests topic loses a request before capture has read it.
_REPEAT_SECONDS = 300
# A cluster's first offset commit has to wait for Kafka to make its own topic.
_CLOSING_SECONDS = 3


class Courier:
    def __init__(self, address: Address, group: str) -> None:
        self._address = address
        self._group = group
        self._coordinator: Connection | None = None
        self._offset: int | None = None
        self._reported: int | None = None
        self._lock = threading.Lock()
        self._unsent: dict[tuple[str, ...], Request] = {}
        self._asked: dict[tuple[str, ...], float] = {}
        self._refusal: Fatal | None = None
        self._warned: set[str] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-courier", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Deliver what is left, if Kafka takes it soon."""
        self._closing.set()
        self._thread.join(3 * _CLOSING_SECONDS)

    def report(self, offset: int) -> None:
        self._offset = offset

    def ask(self, request: Request) -> None:
        if self._refusal:
            raise self._refusal
        key, now = request.identity, time.monotonic()
        with self._lock:
            if key not in self._asked or now - self._asked[key] > _REPEAT_SECONDS:
                self._asked[key], self._unsent[key] = now, request

    def _run(self) -> None:
        while not self._closing.wait(_ROUND_SECONDS):
            self._deliver()
        deadline = time.monotonic() + _CLOSING_SECONDS
        while not self._deliver() and time.monotonic() < deadline:
            time.sleep(0.1)
        self._disconnect()

    def _deliver(self) -> bool:
        """Whether there is no reason to try again at once."""
        done = True
        for send in (self._send_requests, self._send_offset):
            try:
                send()
            except Unavailable as error:
                # If Kafka is down, the reader says so.
                log.debug("%s", error)
                done = False
            except Fatal as error:
                if str(error) not in self._warned:
                    self._warned.add(str(error))
                    log.warning("%s", error)
        return done

    def _send_requests(self) -> None:
        with self._lock:
            unsent = dict(self._unsent)
        if not unsent:
            return
        try:
            topic = topics.find_or_create(self._address, self._address.requests_topic)
            with closing(Partition(self._address, topic)) as partition:
                for key, request in unsent.items():
                    partition.append([request.pack()])
                    with self._lock:
                        del self._unsent[key]
        except Fatal as error:
            self._refusal = error
            raise

    def _send_offset(self) -> None:
        offset = self._offset
        if offset is None or offset == self._reported:
            return
        kind = OffsetCommitRequest.OffsetCommitRequestTopic
        partition = kind.OffsetCommitRequestPartition(
            partition_index=0, committed_offset=offset, committed_metadata=""
        )
        request = OffsetCommitRequest(
            group_id=self._group,
            topics=[kind(name=self._address.topic, partitions=[partition])],
            max_version=9,  # Later ones take the topic's id.
        )
        try:
            self._coordinator = self._coordinator or self._find_coordinator()
            [answer] = self._coordinator.ask(request).topics[0].partitions
            check(answer.error_code, f"record the offset of group {self._group}")
        except (Fatal, Unavailable):
            self._disconnect()
            raise
        self._reported = offset

    def _find_coordinator(self) -> Connection:
        # Later versions take a list of groups.
        answer = ask_any(self._address, FindCoordinatorRequest(key=self._group, max_version=3))
        check(answer.error_code, f"find group {self._group}", answer.error_message)
        return Connection(self._address, Broker(answer.host, answer.port))

    def _disconnect(self) -> None:
        if self._coordinator:
            self._coordinator.close()
        self._coordinator = None
