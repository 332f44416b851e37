"""Help, the log's formats and exit codes."""

import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from binhouse.cli import app
from binhouse.demo.child import free_port
from tests.support.service import PATIENCE, Sync, sync_once
from tests.support.warm import WarmChild

COMMANDS = typer.main.get_command(app).commands


def test_help_imports_nothing_heavy():
    program = (
        "import atexit, sys; from binhouse.cli import main;"
        " atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "clickhouse://" in done.stdout and "Exit codes" in done.stdout
    heavy = {"chdb", "kafka", "numba", "numpy", "pyarrow", "pydantic", "pymysql", "rich"}
    assert "typer" in done.stderr.split() and not heavy & set(done.stderr.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example(command):
    assert f"\n    binhouse {command} " in CliRunner().invoke(app, [command, "--help"]).output


def test_the_json_log_is_json_to_the_last_line(mysql, database, tmp_path):
    mysql.run(b'CREATE TABLE `a"\nb` (id INT PRIMARY KEY)', database)
    log = sync_once(mysql.url(database), tmp_path, "--log-format", "json")
    entries = [json.loads(line) for line in log.splitlines()]
    assert any('a"\nb is live' in entry["message"] for entry in entries)
    assert all(entry["time"].endswith("+00:00") and entry["level"] == "info" for entry in entries)

    nowhere = f"mysql://u@127.0.0.1:{free_port()}/d"
    with Sync(nowhere, tmp_path, "--log-format", "json") as sync:
        assert sync.process.wait(PATIENCE) == 1
        last = json.loads(sync.log().splitlines()[-1])
    assert last["level"] == "error" and "Cannot reach" in last["message"]


def test_verify_takes_the_config(mysql, database, tmp_path):
    mysql.run(b"CREATE TABLE t (id INT KEY, x CHAR(1)); INSERT INTO t VALUES (1, 'a')", database)
    (tmp_path / "key").write_text("0123456789abcdef")
    config, ends = tmp_path / "binhouse.toml", [mysql.url(database), str(tmp_path / "store")]
    config.write_text("mask_key_file = 'key'\n[tables.t]\nmask_columns = ['x']")
    sync_once(*ends, "--config", config)
    mysql.run(b"SET sql_log_bin = 0; UPDATE t SET x = 'b'", database)
    for options, code in ([], 1), (["--repair"], 0), (["--no-such"], 2):
        verify = WarmChild(["verify", *ends, "--config", str(config), *options], tmp_path / "log")
        assert verify.process.wait(PATIENCE) == code, verify.output()
