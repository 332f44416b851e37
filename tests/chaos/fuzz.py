"""Feeds the decoders real input that was damaged and then given a valid checksum.

Each must give a valid result or one of binhouse's own errors. Bounds checks are on.
python -m tests.chaos.fuzz [--rounds N] [--seed N]
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import argparse
import faulthandler
import random
import sys
import traceback
from collections import Counter
from contextlib import closing

import pyarrow as pa

from binhouse.demo.mysql_server import GTID_OPTIONS, MySQLServer
from changes.errors import Fatal, TableFault
from changes.kafka import payloads, records
from changes.kafka.envelope import Broken, seal, unseal
from changes.kafka.reader import Reader, Route
from changes.messages import Copied, Rows
from ingest.kernels.core import Malformed
from ingest.kernels.events import HEADER
from ingest.mysql.address import parse_address
from ingest.mysql.server import Server
from ingest.tables import Stale
from tests.chaos.recordings import Replayer, on_the_wire, record, resealed
from tests.support.cells import cells_of
from tests.support.databases import fresh_database
from tests.support.scenarios import SCENARIOS, Scenario

_CLEAR_ERRORS = (Malformed, Stale, TableFault, Broken, Fatal)
_LARGEST_INPUT = 60_000
_HANG_SECONDS = 300
_KINDS = ("values", "logging", "txn-xa", "txn-savepoints", "keys-missing", "ddl-add-column")
_TOO_LARGE = ("values-large-row", "logging-compressed-sizes", "txn-xa-across-copy")
_EVERY_TYPE = Scenario(
    "every type",
    b"""CREATE TABLE t (id INT PRIMARY KEY, a TINYINT, b BIGINT UNSIGNED, c DECIMAL(65,30),
    d DECIMAL(9,2), e FLOAT, f DOUBLE, g DATE, h DATETIME(6), i TIMESTAMP(3) NULL, j TIME(2),
    k YEAR, l BIT(9), m ENUM('x','y'), n SET('x','y'), o JSON, p POINT, q BINARY(5),
    r VARCHAR(300) CHARSET utf16, s TEXT CHARSET sjis, u CHAR(3) CHARSET latin1, v LONGTEXT);
    INSERT INTO t VALUES (1, -1, 2, -3.5, 4.25, 5.5, 6e100, '2020-01-02', NOW(6), NOW(3), '-1:2:3',
    2001, 257, 'y', 'x,y', JSON_OBJECT('a', JSON_ARRAY(1, 1e-300, 2.50, NOW(), 'z')), POINT(1, 2),
    'ab', 'cd', 'ef', 'gh', 'ij');""",
    b"SET gtid_next = 'AUTOMATIC:tag'; UPDATE t SET id = 2; DELETE FROM t;",
)


def mutated(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) or 1)
        match chance.randrange(8):
            case 0:
                del data[at : at + chance.choice([1, 4, len(data)])]
            case 1:
                data[at:at] = chance.randbytes(chance.randint(1, 8))
            case 2:
                data[at : at + 4] = chance.choice([b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4)])
            case _:
                byte = chance.choice([0, 0xFE, 0xFF, chance.randrange(48), chance.randrange(256)])
                data[at : at + 1] = bytes([byte])
    return bytes(data)


def fuzz_events(chance, recording, replayer):
    events = recording.opening + chance.choice(recording.transactions)
    [index] = chance.choices(range(len(events)), [len(event) ** 0.5 for event in events])
    events[index] = resealed(mutated(chance, events[index]).ljust(HEADER + 4, b"\0"))
    replayer.replay(on_the_wire(events)[:_LARGEST_INPUT])


def fuzz_results(chance, recording, _):
    selection, row, definitions = chance.choice(recording.results)
    selection._table(cells_of([mutated(chance, row)]), definitions).validate(full=True)


def fuzz_messages(chance, recording, _):
    """Damages the payload, or its compressed form, or a record's field, or the record."""
    kind, payload = payloads.encode(chance.choice(recording.messages))
    layer, reader = chance.choice([0, 0, 0, 1, 2, 3]), Reader(Route("", -1, 0))
    payload = memoryview(mutated(chance, payload)) if layer == 0 else payload
    piece = next(records.Splitter().split(kind, payload))
    piece = piece._replace(data=mutated(chance, piece.data)) if layer == 1 else piece
    value, _ = records.pack(piece, at=0, after=0, writer=1, catalog=0)
    if layer == 2:
        fields, _ = unseal(0, value)
        odd = chance.choice([None, -1, 1 << 63, 15 << 30, float("inf"), "x", b"x", [], {}])
        value, _ = seal(fields | {chance.choice(list(fields)): odd})
    message = reader.take(records.unpack(0, mutated(chance, value) if layer == 3 else value))
    if isinstance(message, Rows | Copied):
        for rows in message.tables.values() if isinstance(message, Rows) else [message.rows]:
            try:
                rows.validate(full=True)
            except pa.ArrowInvalid as error:
                raise AssertionError("ClickHouse would be given unsound buffers") from error


def fuzz_scenario(mysql, scenario, chance, rounds, outcomes):
    with fresh_database(mysql) as database:
        recording = record(mysql, database, scenario.before_copy, scenario.after_copy)
        with closing(Server(parse_address(mysql.url(database)))) as server:
            replayer = Replayer(server, recording.catalog)
            for fuzz in fuzz_events, fuzz_messages, *[fuzz_results] * bool(recording.results):
                for _ in range(rounds):
                    faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
                    outcomes[fuzz.__name__, _outcome(fuzz, chance, recording, replayer)] += 1
    faulthandler.cancel_dump_traceback_later()


def _outcome(fuzz, *arguments):
    try:
        fuzz(*arguments)
    except _CLEAR_ERRORS:
        return "refused"
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        return f"FAULT {type(error).__name__} at {frame.filename}:{frame.lineno}"
    return "read"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="for each scenario and decoder")
    parser.add_argument("--seed", type=int, default=1)
    options, outcomes = parser.parse_args(), Counter()
    chosen = [s for s in SCENARIOS if s.name.startswith(_KINDS) and s.name not in _TOO_LARGE]
    faulthandler.enable()
    with MySQLServer(options=GTID_OPTIONS) as mysql:
        for scenario in *chosen, *[_EVERY_TYPE] * 3:
            chance = random.Random(f"{options.seed} {outcomes.total()}")
            fuzz_scenario(mysql, scenario, chance, options.rounds, outcomes)
    for (decoder, outcome), count in sorted(outcomes.items()):
        print(f"{decoder:14} {count:8,} {outcome}")
    sys.exit(any("FAULT" in outcome for _, outcome in outcomes))


if __name__ == "__main__":
    main()
