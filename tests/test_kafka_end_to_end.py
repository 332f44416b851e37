"""MySQL, capture, a broker and appliers, each in a process of its own."""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from changes.errors import Fatal, Unavailable
from tests.support.compare import differences
from tests.support.kafka_broker import KafkaBroker
from tests.support.kafka_streams import Topic, eventually
from tests.support.service import Sync, plain_chdb, run, sync_once

ACCOUNTS = 50


@pytest.fixture(scope="module")
def broker():
    with KafkaBroker() as broker:
        yield broker


@pytest.fixture
def topic(broker):
    return Topic(broker)


class Bank:
    """Each transfer moves money from one table to the other, and leaves one row in a third."""

    def __init__(self, mysql, database):
        self.mysql, self.database, self.url = mysql, database, mysql.url(database)
        self.transfers = 0
        accounts = ", ".join(f"({n}, 0)" for n in range(ACCOUNTS))
        for name in ("checking", "savings"):
            mysql.rows(f"CREATE TABLE {database}.{name} (id INT PRIMARY KEY, balance BIGINT)")
            mysql.rows(f"INSERT INTO {database}.{name} VALUES {accounts}")
        # Without a key, a change that is applied twice shows as a second row.
        mysql.rows(f"CREATE TABLE {database}.ledger (amount INT)")

    def transfer(self, times=1):
        with self.mysql.connect(self.database) as connection, connection.cursor() as cursor:
            for _ in range(times):
                amount, account = random.randint(1, 99), random.randrange(ACCOUNTS)
                cursor.execute("BEGIN")
                move = "UPDATE {} SET balance = balance + %s WHERE id = %s"
                cursor.execute(move.format("checking"), [-amount, account])
                cursor.execute(move.format("savings"), [amount, account])
                cursor.execute("INSERT INTO ledger VALUES (%s)", [amount])
                cursor.execute("COMMIT")
                self.transfers += 1

    @contextmanager
    def busy(self):
        stopping = threading.Event()

        def work():
            while not stopping.wait(0.01):
                self.transfer(5)

        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            try:
                yield
            finally:
                stopping.set()
                working.result()

    def audit(self, query):
        """Checks that no transfer is seen in part, and returns how many are seen."""
        sums = ", ".join(
            f"(SELECT {value} FROM {self.database}.{name})"
            for name, value in [
                ("checking", "ifNull(sum(balance), 0)"),
                ("savings", "ifNull(sum(balance), 0)"),
                ("ledger", "ifNull(sum(amount), 0)"),
                ("ledger", "count()"),
            ]
        )
        checking, savings, moved, count = map(int, query(f"SELECT {sums}")[0])
        assert -checking == savings == moved
        return count

    def watch(self, applier, more=100):
        """Audit without pause until transfers that are yet to be made have arrived."""
        goal = self.transfers + more

        def arrived():
            try:
                return self.audit(applier.query) >= goal
            except (Fatal, Unavailable):  # The applier is starting.
                return False

        applier.wait_until(arrived, "transfers to arrive", seconds=120)

    def check_store(self, store):
        with plain_chdb(store) as query:
            assert differences(self.mysql, self.database, query) == []


@pytest.fixture
def bank(mysql, database):
    return Bank(mysql, database)


@pytest.mark.parametrize("rounds", [1, pytest.param(6, marks=pytest.mark.long)])
def test_transfers_stay_whole_and_arrive_once_whoever_is_killed(bank, topic, tmp_path, rounds):
    with Sync(bank.url, topic.url) as capture, Sync(topic.url, tmp_path / "store") as applier:
        applier.wait_until_equal(bank.mysql, bank.database)
        with bank.busy():
            bank.watch(applier)
            for victim in [capture, applier, topic.broker] * rounds:
                victim.kill()
                victim.start()
                bank.watch(applier)
        applier.wait_until_equal(bank.mysql, bank.database)
        assert "copied again" not in capture.log()


def test_a_second_capture_takes_over_and_the_first_stops(bank, topic, tmp_path):
    with Sync(bank.url, topic.url) as first, Sync(topic.url, tmp_path / "store") as applier:
        applier.wait_until_equal(bank.mysql, bank.database)
        with bank.busy(), Sync(bank.url, topic.url) as second:
            while first.process.poll() is None:
                assert second.process.poll() is None
                bank.watch(applier)
            # One that was frozen wakes with a backlog that its successor has sent already.
            bank.watch(applier)
            second.process.send_signal(signal.SIGSTOP)
            with Sync(bank.url, topic.url):
                bank.watch(applier)
                second.process.send_signal(signal.SIGCONT)
                eventually(second.process.poll)
                bank.watch(applier)
            for replaced in (first, second):
                assert replaced.process.returncode != 0
                assert "A newer capture has taken over" in replaced.log()
        sync_once(bank.url, topic.url)
        applier.wait_until_equal(bank.mysql, bank.database)


def test_appliers_share_a_topic_and_a_late_one_gets_new_copies(bank, topic, tmp_path):
    with Sync(bank.url, topic.url) as capture, Sync(topic.url, tmp_path / "early") as early:
        early.wait_until_equal(bank.mysql, bank.database)
        with bank.busy():
            bank.watch(early)
            topic.remove_before(20)
            with Sync(topic.url, tmp_path / "late") as late:
                # Tables that are copied again are whole, but each at its own commit.
                late.wait_until(lambda: "will be copied again" in capture.log(), "a request")
        with Sync(topic.url, tmp_path / "late") as late:
            late.wait_until_equal(bank.mysql, bank.database)
            early.wait_until_equal(bank.mysql, bank.database)
            with bank.busy():
                bank.watch(late)
                bank.watch(early)
        with topic.admin() as admin:
            eventually(lambda: reading_groups(admin, topic) == 2)


def reading_groups(admin, topic):
    groups = admin.list_group_offsets([each["group_id"] for each in admin.list_groups()])
    return sum(any(at.topic == topic.name for at in group) for group in groups.values())


def start_over(bank, topic, store, cause):
    stopped = run("sync", topic.url, store, "--once")
    assert stopped.returncode != 0
    assert cause in stopped.stderr and "--start-over" in stopped.stderr
    asked = run("sync", topic.url, store, "--once", "--start-over")
    assert asked.returncode != 0
    assert "is not up to date" in asked.stderr, asked.stderr
    assert sync_once(bank.url, topic.url).count("will be copied again") == 3
    bank.transfer(5)
    assert "copied again" not in sync_once(bank.url, topic.url)
    sync_once(topic.url, store)
    bank.check_store(store)


def test_an_applier_that_retention_overtook_recovers_as_it_is_told(bank, topic, tmp_path):
    store = tmp_path / "store"
    bank.transfer(5)
    sync_once(bank.url, topic.url)
    sync_once(topic.url, store)
    bank.transfer(5)
    sync_once(bank.url, topic.url)
    end = topic.bounds()[1]
    bank.transfer(5)
    sync_once(bank.url, topic.url)
    topic.remove_before(end)
    start_over(bank, topic, store, "retention has removed")


@pytest.mark.long
def test_an_applier_that_read_a_lost_tail_recovers_as_it_is_told(bank, topic, tmp_path):
    store = tmp_path / "store"
    sync_once(bank.url, topic.url)
    kept = topic.segment().stat().st_size
    # The next table to be made gets a stored name that the store has used for another.
    bank.mysql.rows(f"TRUNCATE {bank.database}.ledger")
    bank.transfer(50)
    sync_once(bank.url, topic.url)
    sync_once(topic.url, store)
    topic.broker.kill()
    os.truncate(topic.segment(), kept)
    topic.broker.start()
    eventually(topic.bounds)
    start_over(bank, topic, store, "lost the target's last commit")


@pytest.mark.long
def test_an_applier_of_a_deleted_topic_recovers_as_it_is_told(bank, topic, tmp_path):
    store = tmp_path / "store"
    bank.transfer(50)
    sync_once(bank.url, topic.url)
    sync_once(topic.url, store)
    topic.delete()
    bank.transfer(5)
    sync_once(bank.url, topic.url)
    start_over(bank, topic, store, "deleted and made again")
