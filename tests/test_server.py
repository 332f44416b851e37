"""One ClickHouse server: getting in, sharing it, lost and late statements, and a second writer."""

import signal
import threading
from contextlib import ExitStack, closing

import pyarrow as pa
import pytest

from binhouse.demo.child import free_port
from binhouse.targets import open_store
from changes.errors import Fatal, Unavailable
from storage import stored_table
from storage.server import node, survey
from storage.server.address import parse
from storage.server.engine import Server
from tests.support import narrow_types
from tests.support.bank import TOTAL, open_bank, read_totals, transfers
from tests.support.certificates import self_signed
from tests.support.clickhouse_servers import Front, new_name, querying, real_server
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.in_process import catch_up
from tests.support.service import Sync, run

CARELESS = {"final": "1", "max_result_rows": "9999", "result_overflow_mode": "break"}


@pytest.fixture(scope="module")
def shared_front():
    with Front(profiles={"careless": CARELESS}) as front:
        yield front


@pytest.fixture
def front(shared_front):
    yield shared_front
    shared_front.heal()


@pytest.fixture
def url(request):
    """On the server that BINHOUSE_TEST_CLICKHOUSE names, unless the test asks for the front."""
    real = "front" not in request.fixturenames and real_server()
    return (real or request.getfixturevalue("front")).url(new_name())


@pytest.fixture
def query(url):
    with querying(url) as query:
        yield query


@pytest.fixture
def engine(url):
    """A writer, and a table `notes` in its store."""
    with closing(Server(parse(url))) as engine:
        engine.begin()
        engine.run(engine.site.create_table(engine.site.book("notes"), "n Int64", "ORDER BY n"))
        yield engine


def add_notes(engine, numbers):
    table = engine.site.book("notes")
    engine.write(
        table, f"INSERT INTO {table} SELECT n FROM {engine.given}", pa.table({"n": numbers})
    )


def notes(engine):
    table = engine.site.book("notes")
    return engine.select(f"SELECT n FROM {table} FINAL ORDER BY n").to_pydict().get("n", [])


def refusal(url):
    with pytest.raises(Fatal) as raised, ExitStack() as stack:
        open_store(url, stack)[0].recover()
    assert "s3cret" not in str(raised.value)
    return str(raised.value)


class TestGettingIn:
    def test_a_wrong_password(self, front, url):
        assert "does not accept the user default" in refusal(url.replace("s3cret", "s3cret2"))

    def test_a_user_who_may_only_read(self, front):
        assert "needs a user with readonly = 0" in refusal(front.url(user="reader"))

    def test_a_version_that_is_too_old(self, url, monkeypatch):
        monkeypatch.setattr(survey, "OLDEST_VERSION", (99, 1))
        assert "Upgrade it to 99.1" in refusal(url)

    def test_tls_to_a_plain_port(self, front, url):
        assert "does not speak TLS" in refusal(url.replace("clickhouse:", "clickhouses:"))

    def test_no_server(self):
        done = run("query", f"clickhouse://me:s3cret@127.0.0.1:{free_port()}", "SELECT 1")
        assert done.returncode == 1 and done.stderr.startswith("binhouse: No answer from")
        assert "s3cret" not in done.stderr

    def test_https_needs_a_trusted_certificate_for_that_host(self, tmp_path):
        self_signed(tmp_path, "server")
        trusting = f"?tls_ca={tmp_path}/server.crt"
        with Front(certificate=tmp_path / "server.pem") as front, ExitStack() as stack:
            assert "is not trusted" in refusal(front.url())
            by_another_name = front.url().replace("127.0.0.1", "localhost")
            assert "is not trusted" in refusal(by_another_name + trusting)
            assert open_store(front.url() + trusting, stack)[0].recover() is None

    def test_a_profile_does_not_change_what_the_writer_reads(self, front):
        with closing(Server(parse(front.url(new_name(), "careless")))) as engine:
            engine.begin()
            with pytest.raises(Fatal, match="Limit for result exceeded"):
                engine.select("SELECT * FROM numbers(1000000)")

    def test_a_query_prints_in_any_format_and_fails_cleanly(self, url):
        assert run("query", url, "SELECT 1 AS a;", "--format", "CSVWithNames").stdout == '"a"\n1\n'
        done = run("query", url, "SELECT throwIf(number = 200000) FROM system.numbers")
        assert (done.returncode, done.stdout) == (1, "") and "Traceback" not in done.stderr


class TestSharing:
    @pytest.mark.long
    def test_each_source_has_a_store_of_its_own(self, mysql, database, front, url, query):
        other_url = front.url(new_name())
        with fresh_database(mysql) as other:
            for name in database, other:
                mysql.run(b"CREATE TABLE t (id CHAR(20) PRIMARY KEY) SELECT DATABASE() AS id", name)
            for name, target in (database, url), (other, other_url), (database, url):
                assert catch_up(mysql.url(name), target) == {}
            with pytest.raises(Fatal, match="Give each source a target of its own"):
                catch_up(mysql.url(other), url)
            with pytest.raises(Fatal, match="that this sync did not make"):
                catch_up(mysql.url(other), front.url(new_name()))
            for name in database, other:
                assert_equal(mysql, name, query)

    @pytest.mark.parametrize("suffix", ["", "_data", "_versions"])
    def test_someone_elses_database_is_left_alone(self, url, query, suffix):
        theirs = parse(url).name + suffix
        query(f"CREATE DATABASE {theirs}")
        query(f"CREATE TABLE {theirs}.precious ENGINE = Log AS SELECT 'kept'")
        assert "that binhouse did not make" in refusal(url)
        assert query(f"SELECT * FROM {theirs}.precious") == [["kept"]]


class TestLateStatements:
    def test_a_request_that_was_cut_off_does_not_land_in_the_next_run(self, front, engine):
        front.fault("land_late", "INSERT INTO .*notes", times=1, seconds=2)
        with pytest.raises(Unavailable):
            add_notes(engine, [1])
        engine.begin()
        landed_before = notes(engine)
        front.wait_until(front.ended, "the late insert")
        assert notes(engine) == landed_before

    @pytest.mark.parametrize(
        "late",
        [
            lambda engine: stored_table.drop_slots(engine, "t", [1]),
            lambda engine: stored_table.fold(engine, "t", [1]),
            lambda engine: engine.write("t", f"TRUNCATE TABLE {engine.site.table('t')}"),
            lambda engine: engine.run(engine.site.drop_table(engine.site.table("t"))),
        ],
        ids=["drop of a slot", "fold", "truncate", "drop of a table"],
    )
    def test_a_statement_that_stalls_in_the_server_spares_the_next_runs_rows(
        self, front, engine, query, late
    ):
        site, table = engine.site, engine.site.table("t")
        layout = "PARTITION BY _slot ORDER BY n"
        create = site.create_table(table, "n Int64, _slot UInt16", layout, may_exist=True)
        engine.run(site.create_database(site.data))
        engine.run(create)
        front.fault("land_late", "`t`", times=1, seconds=2)
        with pytest.raises(Unavailable):
            late(engine)
        engine.begin()
        engine.run(create)
        engine.write(table, f"INSERT INTO {table} VALUES (7, 1)")
        front.wait_until(front.ended, "the late statement")
        assert query(f"SELECT toInt32(n), _slot FROM {table}") == [[7, 1]]

    def test_a_running_insert_is_ended_first(self, engine, query):
        table = engine.site.book("notes")
        slow = f"INSERT INTO {table} SELECT number + sleepEachRow(0.2) FROM numbers(900)"
        slow += " SETTINGS max_block_size = 1"
        running = "SELECT count() > 0 FROM system.processes WHERE query LIKE 'INSERT%sleepEach%'"
        failures = []

        def insert():
            with pytest.raises(Unavailable) as failure:
                engine.write(table, slow)
            failures.append(failure)

        thread = threading.Thread(target=insert)
        thread.start()
        while query(running) == [[0]]:
            assert thread.is_alive()
        engine.begin()
        assert query(running) == [[0]]
        thread.join()
        assert failures and notes(engine) == []

    def test_the_server_refuses_all_from_a_writer_that_was_replaced(self, url, engine):
        add_notes(engine, [1])
        engine._lease._closed.set()  # It falls silent, and does not know.
        with closing(Server(parse(url))) as successor:
            successor.begin()
            table = engine.site.book("notes")
            for late in (
                lambda: add_notes(engine, [2]),
                lambda: engine.write(table, f"ALTER TABLE {table} DROP PARTITION tuple()"),
                lambda: engine.run(engine.site.drop_table(table)),
            ):
                with pytest.raises(Unavailable, match="no longer takes"):
                    late()
            # As when the rows of a request arrive after its header was let through.
            stale = f"INSERT INTO {table} SELECT n FROM {engine.given}"
            with pytest.raises(Fatal, match="_writer_"):
                successor.write(table, stale, pa.table({"n": [3]}))
            with pytest.raises(Fatal, match="has taken over"):
                engine.begin()
            assert notes(successor) == [1]


def test_a_table_that_no_commit_had_is_not_kept_beside_its_namesake(mysql, database, front, url):
    """A purge could not free it while the name is taken, and would wait eight minutes."""
    mysql.run(b"CREATE TABLE t (id INT KEY)", database)
    front.fault("drop_answer", "^CREATE TABLE `\\w+_data`", times=1)
    assert catch_up(mysql.url(database), url) == {}
    assert front.struck() == 1
    with querying(url) as query:
        ours = f"database = '{parse(url).name}_data' AND engine != 'View'"
        assert query(f"SELECT table FROM system.dropped_tables WHERE {ours}") == []


class TestABusyServer:
    @pytest.mark.parametrize("code", [252, 241, 202])
    def test_is_waited_for(self, front, engine, caplog, code):
        front.fault("refuse", "INSERT INTO .*notes", times=3, code=code)
        add_notes(engine, [1])
        assert (front.struck(), notes(engine)) == (3, [1])
        assert "slowing down" in caplog.text

    def test_gets_smaller_inserts_when_memory_is_short(self, front, engine):
        front.fault("refuse", "INSERT INTO .*notes", least_bytes=20_000, code=241)
        add_notes(engine, range(20_000))
        assert front.struck() and notes(engine) == list(range(20_000))

    def test_the_engines_own_too_many_parts(self, engine, query, caplog):
        table = engine.site.book("notes")
        query(f"ALTER TABLE {table} MODIFY SETTING parts_to_throw_insert = 2")
        query(f"SYSTEM STOP MERGES {table}")
        thread = threading.Thread(target=lambda: [add_notes(engine, [n]) for n in range(3)])
        thread.start()
        while "Too many parts" not in caplog.text:
            thread.join(0.05)
            assert thread.is_alive()
        query(f"SYSTEM START MERGES {table}")
        query(f"OPTIMIZE TABLE {table} FINAL")
        thread.join()
        assert notes(engine) == [0, 1, 2]


def test_a_second_writer_is_refused_and_a_frozen_or_killed_one_replaced(
    mysql, database, url, query
):
    open_bank(mysql, database)
    source = mysql.url(database)
    with Sync(source, url) as first:
        first.wait_until_equal(mysql, database)
        assert "in use by another binhouse sync" in refusal(url)
        with transfers(mysql, database):
            first.wait_until(
                lambda: int(query(f"SELECT max(id) FROM {database}.savings")[0][0]) > 200
            )
            first.process.send_signal(signal.SIGSTOP)
            with Sync(source, url) as second:
                second.wait_until_following()
                first.process.send_signal(signal.SIGCONT)
                while first.process.poll() is None:
                    assert set(read_totals(query, database)) == {TOTAL}
                    assert second.process.poll() is None
                assert first.process.returncode == 1 and "has taken over" in first.log()
                assert "Traceback" not in first.log() and "s3cret" not in first.log()
    assert catch_up(source, url) == {}
    assert_equal(mysql, database, query)


@pytest.mark.long
def test_the_bank_is_whole_while_statements_go_astray_and_the_server_is_killed(mysql, database):
    open_bank(mysql, database)
    with Front() as front, Sync(mysql.url(database), front.url()) as sync:
        sync.wait_until_equal(mysql, database)
        with transfers(mysql, database), querying(front.url()) as query:

            def struck_enough():
                assert set(read_totals(query, database)) == {TOTAL}
                return front.struck() >= 4

            for action in "drop_answer", "land_late", "lose_request":
                front.fault(action, "^(INSERT|ALTER)", every=11, seconds=0.5)
                sync.wait_until(struck_enough, action)
                front.kill()
                front.start()
        sync.wait_until_equal(mysql, database)


def test_narrow_types_lose_nothing(mysql, database, url, query, monkeypatch):
    """The store is made as on a server without Time64, whose dates go from 1900 to 2299."""
    moments = ["0000-00-00 00:00:00.000", "1000-01-02 03:04:05.678", "1899-12-31 23:59:59.999"]
    moments += ["2024-02-29 12:00:00.000", "2300-01-01 00:00:00.000", "9999-12-31 23:59:59.999"]
    listed = ", ".join(f"('{moment}', '{moment[:10]}', '-838:59:58.5')" for moment in moments)
    mysql.run(
        b"SET sql_mode = ''; CREATE TABLE era (at DATETIME(3) PRIMARY KEY, day DATE, span TIME(1));"
        + f"INSERT INTO era VALUES {listed}, ('1500-01-01', NULL, NULL)".encode(),
        database,
    )
    with monkeypatch.context() as narrow:
        narrow.setattr(survey, "_TIME_PROBE", "0")
        narrow.setattr(survey, "_DATES_PROBE", "0")
        assert catch_up(mysql.url(database), url) == {}
        narrow_types.expect(narrow, has_time=False, has_all_dates=False)
        assert_equal(mysql, database, query)
    versions = f"{parse(url).name}_versions.`{database}.era`"
    exact = query(f"SELECT at_exact, day_exact FROM {versions} WHERE span IS NOT NULL ORDER BY 1")
    outside = [[moment, moment[:10]] for moment in moments if not moment.startswith("2024")]
    assert exact == [["", ""], *outside]
    # The server is upgraded.
    mysql.rows(f"DELETE FROM {database}.era WHERE at = '2300-01-01'")
    assert catch_up(mysql.url(database), url) == {}
    narrow_types.expect_types_of(query, monkeypatch)
    assert_equal(mysql, database, query)


@pytest.mark.long
def test_a_merge_may_be_silent_for_longer_than_any_other_statement(front, url, monkeypatch):
    monkeypatch.setattr(node, "_SILENT_SECONDS", 5)
    with closing(Server(parse(url))) as engine:
        engine.begin()
        notes = engine.site.book("notes")
        engine.run(engine.site.create_table(notes, "n Int64", "ORDER BY n"))
        front.fault("delay", "^(OPTIMIZE|TRUNCATE)", seconds=7)
        engine.write(notes, f"OPTIMIZE TABLE {notes} FINAL")
        with pytest.raises(Unavailable, match="timed out"):
            engine.write(notes, f"TRUNCATE TABLE {notes}")
