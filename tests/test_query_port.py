"""`sync --query-port`, read by clickhouse-connect and curl."""

import select
import socket
import subprocess
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from http.client import HTTPConnection, IncompleteRead
from types import SimpleNamespace
from urllib.parse import urlencode

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from binhouse.demo.child import free_port
from tests.support.databases import fresh_database
from tests.support.service import PATIENCE, Sync, run
from tests.support.watching import Port, get

PASSWORD = "pässword:1"
TABLE = """
CREATE TABLE t (id INT PRIMARY KEY, file VARCHAR(9), total DECIMAL(9,2), at DATETIME);
INSERT INTO t VALUES (1, 'é', 7.50, '2024-02-29 01:02:03'), (2, NULL, 1, NULL);
""".encode()
SECRET = "not-for-readers"


def syncing(source, store, port, *options):
    secret = {"BINHOUSE_QUERY_PASSWORD": PASSWORD}
    return Sync(source, store, "--query-port", port, *options, env=secret)


@pytest.fixture(scope="module")
def port(mysql, tmp_path_factory):
    folder, number = tmp_path_factory.mktemp("port"), free_port()
    (folder / "f.csv").write_text(SECRET)
    (config := folder / "binhouse.toml").write_text("[tables.t]\nhistory_days = 1")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        fresh_database(mysql) as database,
    ):
        mysql.run(TABLE, database)
        with syncing(mysql.url(database), folder / "store", number, "--config", config) as sync:
            sync.wait_until_equal(mysql, database, PATIENCE)

            def ask(sql, **fields):
                fields = urlencode({"password": PASSWORD, "database": database} | fields)
                return get(f"http://127.0.0.1:{number}/?{fields}", sql.encode())

            yield SimpleNamespace(**locals())
            assert PASSWORD not in sync.log() and "Traceback" not in sync.log()


def client(port, **options):
    login = {"username": "any", "password": PASSWORD} | options
    return closing(clickhouse_connect.get_client(host="127.0.0.1", port=port.number, **login))


def curl(port, *arguments):
    command = ["curl", "--silent", "--noproxy", "*", *arguments, f"http://127.0.0.1:{port.number}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_clickhouse_connect(port):
    with client(port, database=port.database) as reader:
        rows = reader.query("SELECT * FROM t ORDER BY id").result_rows
        assert rows[0][:3] == (1, "é", Decimal("7.50")) and rows[1] == (2, None, 1, None)
        assert rows[0][3].replace(tzinfo=None) == datetime(2024, 2, 29, 1, 2, 3)
        bound = "SELECT id FROM {t:Identifier} WHERE file = {f:String}"
        assert reader.query(bound, {"t": "t", "f": "é"}).result_rows == [(1,)]
        assert reader.query("SELECT {s:String}", {"s": "'\\\t\n"}).first_row == ("'\\\t\n",)
        assert reader.query("SELECT * FROM t LIMIT 0").column_names[:2] == ("id", "file")
        assert reader.query_arrow("SELECT id FROM t").num_rows == 2
        assert reader.query("DESCRIBE TABLE t").result_rows[2][1] == "Nullable(Decimal(9, 2))"
        assert reader.command("SHOW TABLES") == "t" and reader.command("EXISTS TABLE u") == 0
        assert reader.query("SELECT number FROM numbers(300000)").result_rows[-1] == (299_999,)
        assert reader.ping()
        with pytest.raises(DatabaseError, match="only reads"):
            reader.insert("t", [[3]], ["id"])
    with client(port, form_encode_query_params=True) as reader:
        assert reader.query("SELECT {s:String}", {"s": "é"}).first_row == ("é",)


def test_a_view_that_takes_parameters(port):
    view = f"binhouse_history.`{port.database}:t:as_of`"
    assert port.ask(f"SELECT count() FROM {view}(at = '2200-01-01 00:00:00')") == (200, "2\n")


def test_curl(port):
    sql = f"SELECT id, file FROM {port.database}.t ORDER BY id"
    assert curl(port, "-u", f"me:{PASSWORD}", "-d", sql) == "1\té\n2\t\\N\n"
    key, chunked = f"X-ClickHouse-Key: {PASSWORD}", "Transfer-Encoding: chunked"
    assert curl(port, "-H", key, "-H", chunked, "-d", f"{sql} FORMAT CSV") == '1,"é"\n2,\\N\n'
    assert curl(port, "-H", key, "-G", "--data-urlencode", "query=SELECT 7") == "7\n"
    assert curl(port) == "Ok.\n"


def test_the_password_is_needed_and_the_port_is_on_loopback(port):
    for login in [], ["-u", "default:"], ["-u", "default:password"], ["-H", "X-ClickHouse-Key: x"]:
        assert "Authentication failed" in curl(port, *login, "-d", "SELECT 1")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port.number))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT lower(file), countIf(id > 0), format('{}!', 'a') FROM t GROUP BY 1 WITH TOTALS",
        "WITH u AS (SELECT * FROM t) SELECT rank() OVER (ORDER BY a.id) FROM u a JOIN t USING id;",
        "SELECT arrayMap(x -> x::String, [id]), CASE id WHEN 1 THEN now() END FROM t",
        "SELECT id FROM t WHERE id IN (SELECT 1) UNION ALL SELECT 2 EXCEPT SELECT 3",
        "SELECT toStartOfMonth(at + INTERVAL 1 DAY), -1.5e0, (1, 'a').1, trim(file) FROM t",
        "SELECT * FROM t ORDER BY id LIMIT 1 BY id SETTINGS join_use_nulls = 1 FORMAT JSON",
        "SELECT name, engine FROM system.tables",
        "SELECT column_name FROM INFORMATION_SCHEMA.COLUMNS WHERE table_name = 't'",
        "-- a comment\nSELECT version(), currentDatabase(), timezone(), currentUser()",
        "SHOW DATABASES",
        "SHOW COLUMNS FROM t",
        "SHOW CREATE TABLE t",
        "DESC (SELECT 1)",
        "DESCRIBE SELECT 1",
        "EXPLAIN SELECT * FROM t",
    ],
)
def test_what_readers_send(port, sql):
    status, text = port.ask(sql)
    assert status == 200 and text, text


WRITES = [
    "INSERT INTO binhouse.commits SELECT * FROM binhouse.commits",
    "INSERT INTO FUNCTION file('{out}') SELECT 1",
    "DROP TABLE t",
    "CREATE TABLE u (x Int8) ENGINE = Memory",
    "CREATE TEMPORARY TABLE u (x Int8)",
    "SYSTEM STOP MERGES",
    "KILL QUERY WHERE 1",
    "SET readonly = 0",
    "EXPLAIN INSERT INTO t SELECT 1",
    "SELECT 1 SETTINGS readonly = 0",
    "SELECT 1 SETTINGS max_memory_usage = DEFAULT",
    "SELECT 1 INTO OUTFILE '{out}'",
    "SHOW TABLES INTO OUTFILE '{out}'",
    "DESCRIBE t INTO OUTFILE '{out}'",
]
FILES = [
    "SELECT file('{file}')",
    "SELECT * FROM file('{file}')",
    "SELECT * FROM default.`{file}`",
    "SELECT 'x' IN default.`{file}`",
    "SELECT * FROM {{d:Identifier}}.`{file}`",
    "SELECT arrayMap(file, ['{file}'])",
    "SELECT * APPLY file FROM (SELECT '{file}')",
    "SELECT * FROM view(SELECT file('{file}'))",
    "SELECT * FROM merge('default', '.')",
    "SELECT * FROM format(CSV, 'x String DEFAULT file(\\'{file}\\')', '')",
    "SELECT * FROM eval('SELECT file(\\'{file}\\')')",
    "SELECT joinGet('default.`{file}`', 'c1', 1)",
    "SELECT * FROM t SETTINGS additional_result_filter = 'file(\\'{file}\\') = file'",
    "SELECT 1 FORMAT Template",
    "SELECT * FROM system.processes",
    "SHOW TABLES WHERE file('{file}') != ''",
    "DESCRIBE file('{file}')",
]
NETWORK = [
    "SELECT * FROM url('http://{listener}/', CSV, 'x String')",
    "SELECT * FROM remote('{listener}', system.one)",
    "SELECT * FROM mysql('{listener}', 'd', 't', 'u', 'p')",
    "SELECT 'x' IN url('http://{listener}/', CSV, 'x String')",
    "SELECT hasColumnInTable('{listener}', 'system', 'one', 'dummy')",
]


@pytest.mark.parametrize("sql", WRITES + FILES + NETWORK)
def test_what_is_refused(port, sql):
    out, listener = port.folder / "out.csv", "{}:{}".format(*port.listener.getsockname())
    sql = sql.format(file=port.folder / "f.csv", out=out, listener=listener)
    status, text = port.ask(sql, param_d="default")
    assert status == 403 and "only reads the mirror" in text, text
    assert not out.exists() and not select.select([port.listener], [], [], 0)[0]


def test_the_owner_can_read_the_file_that_readers_cannot(port):
    sql = f"SELECT * FROM `{port.folder}/f.csv`"
    assert port.sync.query(sql) == [[SECRET]]
    for database in "", "default", port.database:
        status, text = port.ask(sql, database=database)
        assert status == 404 and SECRET not in text
    for words in "DESC /**/ TABLE", "DESC TEMPORARY":
        assert port.ask(f"{words} file(`{port.folder}/f.csv`)")[0] != 200


@pytest.mark.parametrize(
    ("sql", "fields", "status", "words"),
    [
        ("SELECT 1; DROP TABLE t", {}, 400, "Multi-statements"),
        ("SELECT {f:Identifier}('a')", {"param_f": "lower"}, 400, "Syntax error"),
        ("ls", {}, 400, "Syntax error"),
        ("", {}, 400, "Empty query"),
        ("SELECT nothing FROM t", {}, 404, "nothing"),
        ("SELECT 1", {"database": "system"}, 403, "refuses system"),
        ("SELECT 1", {"dialect": "kusto"}, 403, "the setting dialect"),
        ("SELECT 1", {"default_format": "Protobuf"}, 403, "the format Protobuf"),
        ("SELECT 1", {"compress": 1}, 403, "Turn that off"),
        ("SELECT sum(number) FROM numbers(1e15)", {"max_execution_time": 0.1}, 408, "Timeout"),
    ],
)
def test_errors_name_their_cause(port, sql, fields, status, words):
    answer = port.ask(sql, **fields)
    assert answer[0] == status and words in answer[1], answer


def test_an_answer_that_breaks_off_is_not_taken_for_whole(port):
    with pytest.raises(IncompleteRead):
        port.ask("SELECT number, throwIf(number = 3e6) FROM numbers(4e6)")


def test_a_query_ends_with_its_reader_or_with_sync(mysql, database, tmp_path):
    port, key = Port(), {"X-ClickHouse-Key": PASSWORD.encode()}
    with syncing(mysql.url(database), tmp_path, port.number) as sync:
        sync.wait_until(lambda: port.get("/ping")[0] == 200)
        readers = [HTTPConnection("127.0.0.1", port.number) for _ in range(3)]
        for reader, what in zip(readers, ("max(number)", "sum(number)", "number"), strict=True):
            reader.request("POST", "/", f"SELECT {what} FROM numbers(1e15)", key)
        running = "SELECT count() FROM system.processes WHERE query LIKE 'SELECT%numbers(1e15)'"
        sync.wait_until(lambda: sync.query(running) == [[3]])
        readers[0].close()
        sync.wait_until(lambda: sync.query(running) == [[2]], "its query to end", 120)
        sync.stop()


@pytest.mark.parametrize(
    ("target", "words"), [("store", "needs a password"), ("clickhouse://h", "is for a folder")]
)
def test_it_is_refused_before_anything_is_opened(target, words, tmp_path):
    source = f"mysql://u@127.0.0.1:{free_port()}/d"
    done = run("sync", source, target, "--query-port", 0, cwd=tmp_path)
    assert done.returncode == 1 and words in done.stderr and not list(tmp_path.iterdir())
