"""Find the last commit and its catalog, by reading a topic from its end."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from changes.catalog import Catalog
from changes.kafka import payloads, records
from changes.kafka.envelope import Broken
from changes.kafka.partition import Entry, Partition
from changes.kafka.records import Joiner, Kind, Record
from changes.messages import Commit, Progress

# So many records of others, with none of ours after them, mean that the topic is not ours.
_FOREIGN_RECORDS = 1000


@dataclass(frozen=True)
class Tail:
    commit: list[Record]
    """The pieces of the last commit, if there is one."""
    writer: int
    """The newest capture that wrote from that commit on, or 0 if no record is from binhouse."""


def survey(partition: Partition, start: int, end: int) -> Tail:
    """Passes over what it cannot read. If that was a commit, whoever read it will notice."""
    pieces: list[Record] = []
    writer = 0
    for entry in partition.backward(start, end):
        if not writer and entry.offset < end - _FOREIGN_RECORDS:
            break
        for record in readable([entry]):
            writer = max(writer, record.writer)
            if record.commits or (pieces and record.counts):
                pieces.insert(0, record)
                if not record.piece.start:
                    return Tail(pieces, writer)
    return Tail([], writer)


def progress(partition: Partition, start: int, tail: Tail) -> Progress | None:
    """None unless the commit and its catalog are both there and whole."""
    if not tail.commit or (last := tail.commit[-1]).catalog < start:
        return None
    commit = _first_message(tail.commit)
    catalog = _first_message(readable(partition.forward(last.catalog, last.offset)), last.catalog)
    if isinstance(commit, Commit) and isinstance(catalog, Catalog):
        return Progress(commit, catalog)
    return None


def readable(entries: Iterable[Entry]) -> Iterator[Record]:
    for entry in entries:
        with suppress(Broken):
            yield records.unpack(*entry)


def _first_message(found: Iterable[Record], offset: int | None = None) -> payloads.Carried | None:
    joiner = None
    with suppress(Broken):
        for record in found:
            if not record.counts or record.piece.kind is Kind.CLAIM:
                continue
            if joiner is None and offset not in (None, record.offset):
                return None
            joiner = joiner or Joiner(record.after)
            if (payload := joiner.add(record)) is not None:
                return payloads.decode(record, payload)
    return None
