"""`sync --listen` on real servers."""

import signal
import socket
from contextlib import contextmanager

import pytest

from binhouse.watch.report import without_values
from tests.support.clickhouse_servers import Front
from tests.support.service import PATIENCE, Sync
from tests.support.watching import Port, get

TABLE = b"CREATE TABLE t (id INT PRIMARY KEY, d DATE); INSERT INTO t VALUES (1, NULL), (2, NULL)"


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def is_stuck_at(port, stage):
    stages = port.stages()
    return stages[stage] > 4 and stages[stage] == max(stages.values()) and not port.is_ready()


def test_rows_states_and_sizes(mysql, database, tmp_path):
    mysql.run(TABLE, database)
    config, port = tmp_path / "binhouse.toml", Port()
    config.write_text("[verify]\nrows_per_second = 1e5\npause_minutes = 0.01")
    with Sync(mysql.url(database), tmp_path / "store", *port.options, "--config", config) as sync:
        sync.wait_until(port.is_ready)
        assert sync.query(f"SELECT count() FROM {database}.t") == [[2]]
        mysql.run(
            b"SET sql_mode = ''; INSERT INTO t VALUES (3, '0000-00-00'), (4, '2020-01-01');"
            b"UPDATE t SET id = 5 WHERE id = 1; DELETE FROM t WHERE id = 3;"
            b'CREATE TABLE `a"\nb` (x INT NOT NULL) ENGINE = BLACKHOLE',
            database,
        )
        sync.wait_until(lambda: port.value("table_state", table='a"\nb', state="held"))
        counts = [port.value("rows_total", operation=o) for o in ("copy", "write", "delete")]
        assert counts == [2, 3, 1]
        assert port.value("inexact_values_total", table="t") == 1
        assert port.value("table_state", table="t", state="live") == 1
        [why] = [s.labels for s in port.samples() if s.name == "binhouse_table_behind_info"]
        assert "BLACKHOLE" in why["reason"]
        assert port.value("commit_duration_seconds_count") >= 2
        sync.wait_until(port.is_ready, "a held table not to take the others out of service")

        sync.wait_until(lambda: port.value("table_parts") and port.value("disk_free_bytes"))
        sync.wait_until(lambda: port.value("binlog_retention_seconds") == 30 * 86_400)
        assert 29 * 86_400 < port.value("binlog_time_left_seconds") <= 30 * 86_400

        sync.wait_until(lambda: port.value("verify_differs", table="t") == 0)
        mysql.run(b"SET sql_log_bin = 0; UPDATE t SET d = '2001-01-01' WHERE id = 4", database)
        sync.wait_until(lambda: port.value("verify_differing_rows", table="t") == 1)

        assert port.get("/healthz") == (200, "ok\n") and port.get("/other")[0] == 404
        assert get(port.url + "/metrics", headers={"Host": "example.com"})[0] == 421
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port.number))
        sync.stop()


@pytest.mark.parametrize("place", ["http://x", "1:2:3", "99999", "taken"])
def test_a_bad_address_is_refused_before_the_target_is_made(place, mysql, database, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        place = taken.getsockname()[1] if place == "taken" else place
        with Sync(mysql.url(database), tmp_path / "store", "--listen", place) as sync:
            assert sync.process.wait(PATIENCE) == 1
            [line] = sync.log().splitlines()
    assert "--listen" in line and not (tmp_path / "store").exists()


def test_a_rejected_value_is_not_shown():
    assert "4111" not in without_values("ClickHouse rejects its rows: Cannot parse '4111'")


@pytest.mark.long
def test_each_frozen_part_raises_its_own_lag_and_fails_readiness(mysql, database, kafka):
    mysql.run(TABLE, database)
    reads, writes, topic = Port(), Port(), kafka.url(database)
    with (
        Front() as front,
        Sync(mysql.url(database), topic, *reads.options, "--ready-lag", 4) as capture,
        Sync(topic, front.url(), *writes.options, "--ready-lag", 4) as apply,
    ):
        for process, seen_by_capture, seen_by_apply in [
            (capture.process, None, "capture"),
            (mysql._child.process, "capture", "capture"),
            (kafka._child.process, "kafka", "kafka"),
            (front._child.process, None, "apply"),
        ]:
            apply.wait_until(lambda: reads.is_ready() and writes.is_ready(), "readiness", 90)
            with frozen(process):
                for port, stage in (reads, seen_by_capture), (writes, seen_by_apply):
                    if stage:
                        apply.wait_until(lambda p=port, s=stage: is_stuck_at(p, s), stage, 40)
                assert writes.value("lag_seconds") > 4 and writes.get("/healthz")[0] == 200
        apply.wait_until(writes.is_ready, "readiness", 90)
        with frozen(apply.process), pytest.raises(TimeoutError):
            get(writes.url + "/readyz", timeout=1)
