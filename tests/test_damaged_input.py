"""Damage on the way from MySQL is noticed at once, wherever in the stream it falls."""

import subprocess
import sys
from contextlib import closing, suppress

import pytest

from ingest.kernels.core import Malformed
from ingest.mysql.address import parse_address
from ingest.mysql.server import Server
from tests.chaos.recordings import Replayer, on_the_wire, record


def test_each_flipped_bit_is_refused_or_changes_nothing(mysql, database):
    """Among them: a length that waits for more, and a type or a flag that ends the checksums."""
    create = b"CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, -1);"
    recording = record(mysql, database, create, b"UPDATE t SET v = 2")
    [transaction] = recording.transactions
    whole = on_the_wire(recording.opening + transaction)
    with closing(Server(parse_address(mysql.url(database)))) as server:
        replayer = Replayer(server, recording.catalog)
        right = replayer.replay(whole)
        assert right[-1]["t_1"]["v_2"].to_pylist() == [2]
        unnoticed = []
        for bit in range(8 * len(whole)):
            flipped = bytearray(whole)
            flipped[bit // 8] ^= 1 << bit % 8
            with suppress(Malformed):
                if replayer.replay(flipped) != right:
                    unnoticed.append(divmod(bit, 8))
    assert not unnoticed


@pytest.mark.long
def test_the_fuzzer_finds_nothing():
    command = [sys.executable, "-m", "tests.chaos.fuzz", "--rounds", "300"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
