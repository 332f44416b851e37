"""Which transactions have been read, in terms that every server of a replica set shares.

Layouts follow MySQL's control_events.cc, rpl_gtid_set.cc and libs/mysql/serialization, and
MariaDB's log_event.h. mysql-replication's sets are not used, as they cannot hold tagged GTIDs.
"""

import struct
import uuid
from bisect import bisect_right
from collections.abc import Iterable, Iterator

import numpy as np

from ingest.binlog.events import Events
from ingest.kernels.core import Malformed
from ingest.kernels.events import GTID, HEADER, MARIADB_GTID, SERVER_AT, TAGGED_GTID

Interval = tuple[int, int]
"""First and last transaction number."""
Author = tuple[bytes, str]
"""A server's UUID, and a tag or nothing."""

_TAGGED_FORMAT = 1 << 56 | 1


class MysqlGtids:
    def __init__(self, text: str) -> None:
        self._intervals: dict[Author, list[Interval]] = {}
        for server in filter(None, "".join(text.split()).split(",")):
            server_id, *parts = server.split(":")
            server_uuid, tag = uuid.UUID(server_id).bytes, ""
            for part in parts:
                if part[0].isdigit():
                    first, _, last = part.partition("-")
                    self._add((server_uuid, tag), [(int(first), int(last or first))])
                else:
                    tag = part

    def __str__(self) -> str:
        return ",".join(
            ":".join([str(uuid.UUID(bytes=server)), *filter(None, [tag])])
            + "".join(f":{first}-{last}" for first, last in intervals)
            for (server, tag), intervals in sorted(self._intervals.items())
        )

    def is_within(self, text: str) -> bool:
        theirs = MysqlGtids(text)._intervals
        return all(
            _covers(theirs.get(author, []), interval)
            for author, intervals in self._intervals.items()
            for interval in intervals
        )

    def add(self, events: Events) -> None:
        plain = events.starts[events.types == GTID]
        if len(plain):
            # Two words of UUID and the number. A run is where only the number changes, by one.
            words = events.bytes_at(plain + HEADER + 1, 24).view("<i8")
            breaks = np.flatnonzero((np.diff(words, axis=0) != (0, 0, 1)).any(axis=1)).tolist()
            runs: dict[bytes, list[Interval]] = {}
            for before, last in zip([-1, *breaks], [*breaks, len(plain) - 1], strict=True):
                run = int(words[before + 1, 2]), int(words[last, 2])
                runs.setdefault(words[last, :2].tobytes(), []).append(run)
            for server, intervals in runs.items():
                self._add((server, ""), intervals)
        for index in np.flatnonzero(events.types == TAGGED_GTID):
            try:
                author, number = _tagged_gtid(events.event(index)[HEADER:])
            except (IndexError, ValueError):
                raise Malformed("a tagged GTID cannot be read") from None
            self._add(author, [(number, number)])

    def encoded(self) -> bytes:
        """As COM_BINLOG_DUMP_GTID takes it."""
        count = len(self._intervals)
        tagged = any(tag for _, tag in self._intervals)
        parts = [struct.pack("<Q", _TAGGED_FORMAT | count << 8 if tagged else count)]
        for (server, tag), intervals in sorted(self._intervals.items()):
            parts.append(server + (bytes([2 * len(tag)]) + tag.encode() if tagged else b""))
            parts.append(struct.pack("<Q", len(intervals)))
            parts += [struct.pack("<QQ", first, last + 1) for first, last in intervals]
        return b"".join(parts)

    def _add(self, author: Author, new: Iterable[Interval]) -> None:
        merged: list[Interval] = []
        for first, last in sorted([*self._intervals.get(author, ()), *new]):
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            else:
                merged.append((first, last))
        self._intervals[author] = merged


class MariadbGtids:
    """The last transaction of each replication domain."""

    def __init__(self, text: str) -> None:
        triples = (map(int, gtid.split("-")) for gtid in text.split(",") if gtid)
        self._last = {domain: (server, number) for domain, server, number in triples}

    def __str__(self) -> str:
        return ",".join(f"{domain}-{s}-{n}" for domain, (s, n) in sorted(self._last.items()))

    def is_within(self, text: str) -> bool:
        """Unrelated servers count alike, so each author must be in `gtid_binlog_state`."""
        triples = (map(int, gtid.split("-")) for gtid in text.split(",") if gtid)
        theirs = {(domain, server): number for domain, server, number in triples}
        return all(
            theirs.get((domain, server), 0) >= number
            for domain, (server, number) in self._last.items()
        )

    def add(self, events: Events) -> None:
        starts = events.starts[events.types == MARIADB_GTID][::-1]
        domains = events.bytes_at(starts + HEADER + 8, 4).view("<u4")
        for domain, latest in zip(*np.unique(domains, return_index=True), strict=True):
            (server,) = struct.unpack_from("<I", events.data.data, starts[latest] + SERVER_AT)
            (number,) = struct.unpack_from("<Q", events.data.data, starts[latest] + HEADER)
            self._last[int(domain)] = server, number


Gtids = MysqlGtids | MariadbGtids


def _covers(intervals: list[Interval], interval: Interval) -> bool:
    index = bisect_right(intervals, interval[0], key=lambda known: known[0]) - 1
    return index >= 0 and interval[1] <= intervals[index][1]


def _tagged_gtid(body: bytes) -> tuple[Author, int]:
    """Three numbers of preamble, then numbered fields: flags, UUID, number and tag."""
    numbers = _variable_length_integers(body)
    values = [next(numbers) for _ in range(26)]
    server = bytes(value for value, _ in values[6:22])
    number, (tag_size, tag_at) = values[23][0] >> 1, values[25]
    return (server, body[tag_at : tag_at + tag_size].decode()), number


def _variable_length_integers(data: bytes) -> Iterator[tuple[int, int]]:
    """Each value, and where it ends. Its first byte has one trailing 1 for each further byte."""
    at = 0
    while True:
        size = (~data[at] & data[at] + 1).bit_length()
        at += size
        yield int.from_bytes(data[at - size : at], "little") >> min(size, 8), at
