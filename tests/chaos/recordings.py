"""What a real MySQL sent for a scenario, and a way to feed capture's decoders with it again."""

import socket
import struct
import zlib
from contextlib import closing, suppress
from typing import NamedTuple
from unittest.mock import patch

from changes.catalog import Catalog
from changes.errors import Unavailable
from changes.messages import Commit, Progress
from ingest.binlog import dump
from ingest.binlog.gtids import MysqlGtids
from ingest.binlog.position import Position
from ingest.binlog.rows import RowDecoder
from ingest.binlog.stream import Stream
from ingest.copy.result import Selection
from ingest.ddl.session import Session
from ingest.ddl.statements import read_statement
from ingest.kernels import events as layout
from ingest.kernels.events import Role
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Connection
from ingest.mysql.server import Server
from ingest.source import MysqlSource

_GTIDS = (layout.GTID, layout.ANONYMOUS_GTID, layout.TAGGED_GTID)


class Recording(NamedTuple):
    catalog: Catalog
    opening: list[bytes]
    """The events with which any dump begins."""
    transactions: list[list[bytes]]
    messages: list
    results: list[tuple]
    """Each a `Selection`, a row that the copy read, and the definitions of its columns."""


def record(mysql, database, before_copy, after_copy):
    url, results = mysql.url(database), []
    build = Selection._table

    def noting(selection, packets, definitions):
        data, starts, sizes = packets
        rows = (data[at:][:size].tobytes() for at, size in zip(starts[:20], sizes, strict=False))
        results.extend((selection, row, definitions) for row in rows)
        return build(selection, packets, definitions)

    mysql.run(before_copy, database)
    with patch.object(Selection, "_table", noting):
        copied = list(filter(None, MysqlSource(url, once=True).read(None)))
    catalog, commit = (
        next(m for m in reversed(copied) if isinstance(m, kind)) for kind in (Catalog, Commit)
    )
    mysql.run(after_copy, database)
    groups = [[]]
    for event in _events(url, Position.of(*commit.checkpoint["position"])):
        if event[layout.TYPE_AT] in _GTIDS:
            groups.append([])
        groups[-1].append(event)
    streamed = filter(None, MysqlSource(url, once=True).read(Progress(commit, catalog)))
    return Recording(catalog, groups[0], groups[1:], [*copied, *streamed], results)


def _events(url, start):
    with closing(Server(parse_address(url))) as server:
        end = server.binlog_end()
        with closing(dump.Dump(server.address, start)) as live:
            file = start.file
            while True:
                yield (event := live._connection.packet()[1:])
                if event[layout.TYPE_AT] == layout.ROTATE:
                    file = event[layout.HEADER + 8 : -4].decode()
                if (file, *struct.unpack_from("<I", event, layout.OFFSET_AT)) == end.plain():
                    return


def resealed(event):
    """With the length and the checksum that its bytes call for."""
    event = bytearray(event)
    event[layout.SIZE_AT : layout.SIZE_AT + 4] = struct.pack("<I", len(event))
    return bytes(event[:-4]) + struct.pack("<I", zlib.crc32(event[:-4]))


def on_the_wire(events):
    return b"".join(struct.pack("<IB", len(event) + 1, 0) + event for event in events)


class _Ended(Connection):
    """A connection on which these bytes arrived before it was closed."""

    def __init__(self, address, data):
        self.address = address
        self.socket, far = socket.socketpair()
        with far:
            far.sendall(data)

    def close(self):
        self.socket.close()

    def rows(self, *_):
        """The request for the binlog goes nowhere."""

    send = rows


class Replayer:
    def __init__(self, server, catalog):
        self._server, self._decoder = server, RowDecoder(server, catalog)

    def replay(self, data):
        """All that capture would make of the bytes, which must fit in a socket's buffer."""
        with patch.object(dump, "Connection", lambda address: _Ended(address, data)):
            stream = Stream(self._server, Position.of("binlog.000001", 4), {})
        found, gtids = [], MysqlGtids("")
        with closing(stream), suppress(Unavailable):
            while True:
                for events in stream.read(0):
                    gtids.add(events)
                    found += [events.position_after(-1), events.last_commit_time(), str(gtids)]
                    found += [self._effects(events.query(i)) for i in events.where(Role.STATEMENT)]
                    for batch in self._decoder.decode(events, self._decoder.survey(events), 0):
                        for rows in batch.tables.values():
                            rows.validate(full=True)
                        found.append(batch.tables)
        return found

    def _effects(self, query):
        session = Session(self._server.dialect, query.database, query.status_vars, query.timestamp)
        return read_statement(query.sql, session)
