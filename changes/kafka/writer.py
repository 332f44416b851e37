"""Append pieces so that they count. `changes.kafka.records` has the rules."""

from changes.errors import Fatal, Unavailable
from changes.kafka import records, tail
from changes.kafka.partition import Partition
from changes.kafka.records import Kind, Piece
from changes.kafka.topics import BATCH_BYTES

_RECORD_OVERHEAD = 256
"""More than the envelope, the fields and Kafka's own framing add to a piece's data."""
_CATALOGS = (Kind.CATALOG, Kind.REMINDER)


def claim(partition: Partition, writer: int) -> int:
    """Void all that any capture has yet to write. Returns the claim's offset."""
    value, _ = records.pack(Piece(Kind.CLAIM), at=-1, after=0, writer=writer, catalog=-1)
    return partition.append([value]).offset


def yield_to_newer(partition: Partition, writer: int, other: int) -> None:
    if other > writer:
        raise Fatal(
            f"A newer capture has taken over topic {partition.topic.name}, so this one stops."
            " Run one capture for each topic."
        )


class Writer:
    """Fills one batch while the broker stores the one before. Useless after any error."""

    def __init__(self, partition: Partition, writer: int, claim: int, after: int) -> None:
        self._partition = partition
        self._writer = writer
        self._filling: list[Piece] = []
        self._filling_bytes = 0
        self._sent: list[Piece] = []
        # As of the last batch that is known to count, and as of the one that was sent:
        self._offset = claim + 1
        self._after = self._sent_after = after
        self._catalog = self._sent_catalog = -1
        self._start = 0

    @property
    def catalog_removed(self) -> bool:
        return 0 <= self._sent_catalog < self._start and not any(
            map(_begins_catalog, self._filling)
        )

    def add(self, piece: Piece) -> None:
        size = len(piece.data) + _RECORD_OVERHEAD
        if self._filling_bytes + size > BATCH_BYTES:
            self.send()
        self._filling.append(piece)
        self._filling_bytes += size

    def send(self) -> None:
        self.settle()
        self._sent, self._filling, self._filling_bytes = self._filling, [], 0
        self._begin()

    def settle(self) -> None:
        """Wait until all that was sent counts."""
        while self._sent:
            landed, self._start = self._partition.finish_append()
            expected, self._offset = self._offset, landed + len(self._sent)
            if landed == expected:
                self._after, self._catalog = self._sent_after, self._sent_catalog
                self._sent = []
            else:
                self._check_intruders(expected, landed)
                self._begin()

    def _begin(self) -> None:
        after, catalog, values = self._after, self._catalog, []
        for at, piece in enumerate(self._sent, self._offset):
            if _begins_catalog(piece):
                catalog = at
            value, after = records.pack(
                piece, at=at, after=after, writer=self._writer, catalog=catalog
            )
            values.append(value)
        self._sent_after, self._sent_catalog = after, catalog
        self._partition.begin_append(values)

    def _check_intruders(self, expected: int, landed: int) -> None:
        """A batch that was displaced is void. It may be sent again if only by void records."""
        name = self._partition.topic.name
        if landed < expected:
            raise Unavailable(f"Topic {name} has lost its records from offset {landed} on.")
        for record in tail.readable(self._partition.forward(expected, landed)):
            yield_to_newer(self._partition, self._writer, record.writer)
            if record.counts:
                raise Unavailable(f"An older capture claimed topic {name} at {record.offset}.")


def _begins_catalog(piece: Piece) -> bool:
    return piece.kind in _CATALOGS and not piece.start
