"""Requests for new copies, which travel from appliers to capture in a small topic of their own.

A request names a stored table that some applier cannot use. It is open for as long as that table
takes changes, and a new copy has a new stored name. So the catalog alone says which requests are
answered: none is lost or served twice, however often it is sent or read.
"""

import logging
from dataclasses import asdict, dataclass

from changes.catalog import Catalog
from changes.errors import Fatal
from changes.kafka.envelope import Broken, seal, unseal
from changes.kafka.partition import Partition
from changes.schema import Name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    origin: str
    stored: str
    reason: str

    def pack(self) -> bytes:
        return seal(asdict(self))[0]


class Inbox:
    """Capture's end of the requests topic."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._requests: dict[tuple[str, str], Request] = {}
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
                self._requests[request.origin, request.stored] = request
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
        return {catalog.tables[r.stored].name: r.reason for r in self._requests.values()}
