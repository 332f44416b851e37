"""`binhouse status` on each kind of target, with sync running and stopped."""

import json
import signal
from contextlib import suppress

import pytest

from binhouse.status import read_report
from changes.errors import Fatal, Unavailable
from tests.support.clickhouse_servers import Front
from tests.support.service import Sync, run
from tests.support.watching import Port

TABLES = b"""
CREATE TABLE good (id INT PRIMARY KEY); INSERT INTO good VALUES (1), (2), (3);
CREATE TABLE `[red]bad` (id INT PRIMARY KEY); INSERT INTO `[red]bad` VALUES (1);
"""
BREAK = b"ALTER TABLE `[red]bad` ENGINE = BLACKHOLE"


def states(target):
    with suppress(Fatal, Unavailable):
        return {table.table: table.state for table in read_report(str(target)).tables}
    return None


def wait_for(sync, target, bad):
    sync.wait_until(lambda: states(target) == {"[red]bad": bad, "good": "live"}, bad, 120)


def test_a_folder(mysql, database, tmp_path):
    mysql.run(TABLES, database)
    store, port = tmp_path / "store", Port()
    with Sync(mysql.url(database), store, *port.options) as sync:
        wait_for(sync, store, "live")
        before = read_report(str(store)).tables[0].as_of
        mysql.run(BREAK, database)
        wait_for(sync, store, "held")
        assert states(port.url) == states(store)
        sync.wait_until(lambda: (r := read_report(str(store)).tables)[1].as_of > r[0].as_of)

        sync.process.send_signal(signal.SIGSTOP)
        first, second = read_report(str(store)), read_report(str(store))
        assert second.running and second.lag_seconds > first.lag_seconds
        sync.kill()

    report = json.loads(run("status", store, "--json").stdout)
    bad, good = report["tables"]
    assert report["running"] is False and report["position"].startswith("binlog.")
    assert (good["state"], good["stored_rows"], bad["state"]) == ("live", 3, "held")
    assert before - 0.01 <= bad["as_of"] < good["as_of"]
    text = run("status", store).stdout
    assert "sync is not running" in text and "Readers see it as of 20" in text
    assert f"{database}.[red]bad is held: " in text and "BLACKHOLE" in text


def test_the_error_that_stopped_sync_outlasts_it(mysql, database, tmp_path):
    mysql.run(TABLES, database)
    for source, code in (database, 0), ("mysql", 1):
        with Sync(mysql.url(source), tmp_path, "--once") as sync:
            assert sync.process.wait() == code
    assert "Give each source a target" in read_report(str(tmp_path)).last_error.message


def test_where_there_is_nothing(tmp_path):
    with pytest.raises(Fatal, match="There is no store"):
        read_report(str(tmp_path))
    with pytest.raises(Unavailable, match="sync --listen"):
        read_report(Port().url)


@pytest.mark.long
def test_a_topic_and_a_server(mysql, database, kafka):
    mysql.run(TABLES, database)
    topic = kafka.url(database)
    with (
        Front() as front,
        Sync(mysql.url(database), topic) as capture,
        Sync(topic, front.url()) as apply,
    ):
        wait_for(apply, front.url(), "live")
        mysql.run(BREAK, database)
        for target in topic, front.url():
            wait_for(apply, target, "held")
            assert read_report(target).running
        apply.stop()
        assert read_report(front.url()).running is False
        capture.stop()
        assert "[red]bad is held" in run("status", topic).stdout
