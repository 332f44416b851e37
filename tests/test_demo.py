"""`binhouse demo` runs the main job, tells the truth about it and leaves nothing behind."""

import os
import re
import socket
import tempfile
from pathlib import Path

import pytest

from binhouse.demo.child import Child
from binhouse.demo.mirror import Comparison, compare, mirroring
from binhouse.demo.mysql_server import MySQLServer
from binhouse.demo.shop import open_shop
from tests.support.service import BINHOUSE, PATIENCE, run


@pytest.fixture
def scratch():
    """A TMPDIR for the demo. Sockets go in it, and pytest's own paths are too long for one."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def assert_nothing_is_left(output, scratch):
    assert list(scratch.iterdir()) == []
    port = int(re.search(r"127\.0\.0\.1:(\d+)", output)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_the_demo_in_a_pipe(scratch):
    done = run("demo", "--seconds", 2, env=os.environ | {"TMPDIR": str(scratch)})
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Copied 1,000 customers, 8 products, 50,000 orders" in done.stdout
    assert re.search(r"[1-9][\d,]* inserts, .* orders, lag \d+ ms", done.stdout)
    assert re.search(r"paid +_sign +1 ", done.stdout)
    assert "no row" in done.stdout
    assert "The mirror equals MySQL." in done.stdout
    assert "\x1b" not in done.stdout
    assert_nothing_is_left(done.stdout, scratch)


def test_a_demo_stopped_on_a_terminal_cleans_up(scratch, tmp_path):
    terminal = {"TMPDIR": str(scratch), "FORCE_COLOR": "1", "TERM": "xterm"}
    demo = Child([*BINHOUSE, "demo", "--seconds", "600"], tmp_path / "log", terminal)
    try:
        demo.wait_until(lambda: "revenue" in demo.output(), "the live table", PATIENCE)
    finally:
        demo.stop()
    assert "Traceback" not in demo.output()
    assert_nothing_is_left(demo.output(), scratch)


def test_the_comparison_notices_a_wrong_value():
    with MySQLServer() as server:
        open_shop(server)
        with mirroring(server) as mirror:
            mirror.wait_for("(SELECT count() FROM shop.products) = 8")
            assert compare(server, mirror, "products") == Comparison(8, 8, unmatched=0)
            server.run(b"SET sql_log_bin = 0; UPDATE products SET price = 0 WHERE id = 1", "shop")
            assert compare(server, mirror, "products") == Comparison(8, 8, unmatched=2)
