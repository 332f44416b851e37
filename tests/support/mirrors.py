"""Fixtures for a sync with a config into each kind of target."""

from contextlib import contextmanager

import pytest

from binhouse.config import read_config
from tests.support.clickhouse_servers import Cluster, Front, any_server, new_name, querying
from tests.support.compare import assert_equal
from tests.support.in_process import catch_up
from tests.support.settings import Configured


class Mirror(Configured):
    """`store` is a folder or a server's address."""

    def query(self, sql):
        with self.reading() as query:
            return query(sql)

    @contextmanager
    def reading(self):
        """For many queries, as opening a folder takes longer than they do."""
        with querying(str(self.store)) as query:
            yield lambda sql: query(self.filled(sql))

    def filled(self, sql):
        """`$store` stands for the name of the store."""
        address = str(self.store).partition("?")[0]
        store = address.rpartition("/")[2] if "://" in address else "binhouse"
        return sql.replace("$db", self.database).replace("$store", store)

    def catch_up(self):
        """As `sync`, in this process. Returns the tables that are held, with the reasons."""
        return catch_up(self.url, self.store, rules=read_config(self.file).rules)

    def assert_equal(self):
        with querying(str(self.store)) as query:
            assert_equal(self.server, self.database, query)


@pytest.fixture(scope="module")
def server():
    with any_server(Front()) as front:
        yield front


@pytest.fixture(scope="module")
def shards():
    with Cluster(shards=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def replicas():
    with Cluster(shards=1, replicas=2) as cluster:
        yield cluster


@pytest.fixture
def mirror(request, mysql, database, tmp_path):
    mirror = Mirror(mysql, database, tmp_path)
    if (kind := getattr(request, "param", "folder")) != "folder":
        mirror.store = request.getfixturevalue(kind).url(new_name())
    return mirror


def also_on(*kinds):
    """Runs a test on a folder and, among the long tests, on these."""
    others = [pytest.param(kind, marks=pytest.mark.long) for kind in kinds]
    return pytest.mark.parametrize("mirror", ["folder", *others], indirect=True)
