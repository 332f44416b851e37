"""Random writes and schema changes, with sync stopped, killed and started at random."""

import random
import time
from contextlib import closing

import pytest

from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.random_workload import Workload
from tests.support.service import Sync, plain_chdb, sync_once

SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 200))]


def work(workload, chance):
    for _ in range(chance.randint(10, 50)):
        workload.step()


@pytest.mark.parametrize("seed", SEEDS)
def test_it_ends_equal(request, seed, tmp_path):
    server = request.getfixturevalue("mysql_gtid" if seed % 2 else "mysql")
    chance, store = random.Random(seed), tmp_path / "store"
    with fresh_database(server) as database:
        url = server.url(database)
        with closing(Workload(server, database, chance)) as workload, Sync(url, store) as sync:
            try:
                for restart in range(3):
                    sync.wait_until_following()
                    work(workload, chance)
                    time.sleep(chance.random() * 0.8)
                    sync.kill() if chance.random() < 0.75 else sync.stop()
                    work(workload, chance)
                    if restart < 2:
                        sync.start()
            finally:
                (tmp_path / "statements.sql").write_text(";\n".join(workload.history))
        log = sync_once(url, store)
        with plain_chdb(store) as query:
            assert_equal(server, database, query)
        assert " is held" not in log
