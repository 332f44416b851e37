"""Requests for new copies, which travel from appliers to capture in a small topic of their own.

A request names a stored table that some applier cannot use. It is open for as long as that table
takes changes, and a new copy has a new stored name. So the catalog alone says which requests are
answered: none is lost or served twice, however often it is sent or read. A request with keys asks
for just those rows, and is also answered by a commit that names its token.
"""

import logging
from dataclasses import asdict, dataclass

from changes.catalog import Catalog
from changes.errors import Fatal
from changes.kafka.envelope import Broken, seal, unseal
from changes.kafka.partition import Partition
from changes.repairs import Repair, count_answered
from changes.schema import Name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    origin: str
    stored: str
    reason: str
    token: str = ""
    keys: bytes = b""

    @property
    def identity(self) -> tuple[str, ...]:
        return self.origin, self.stored, self.token

    def pack(self) -> bytes:
        return seal(asdict(self))[0]


class Inbox:
    """Capture's end of the requests topic."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._requests: dict[tuple[str, ...], Request] = {}
        self._offset, end = partition.bounds()
        while self._offset < end:
            end = min(end, self.poll())

    def poll(self) -> int:
        """Take in what has arrived, without waiting for more. Returns the topic's end."""
        entries, end = self._partition.fetch(self._offset)
        for entry in entries:
            self._offset = entry.offset + 1
            try:
                request = Request(**unseal(*entry)[0])
                self._requests[request.identity] = request
            except (Broken, Fatal, TypeError):
                # An applier goes on asking and says that it waits, so this hides nothing.
                name = self._partition.topic.name
                log.warning("Offset %d of topic %s is not a request.", entry.offset, name)
        return end

    def open_requests(self, origin: str, catalog: Catalog) -> dict[Name, str]:
        """As of a commit. Those that it has answered are forgotten."""
        self._requests = {
            key: request
            for key, request in self._requests.items()
            if request.origin == origin
            and (table := catalog.tables.get(request.stored))
            and table.takes_changes
        }
        copies = (request for request in self._requests.values() if not request.token)
        return {catalog.tables[request.stored].name: request.reason for request in copies}

    def open_repairs(self, repaired: tuple[str, ...]) -> list[Repair]:
        repairs = [request for request in self._requests.values() if request.token]
        answered = count_answered([request.token for request in repairs], repaired)
        for request in repairs[:answered]:
            del self._requests[request.identity]
        return [Repair(r.token, r.stored, r.keys) for r in repairs[answered:]]
