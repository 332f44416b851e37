"""Random schemas and values are the same in MySQL, in a copy and in the stream."""

import pytest
from hypothesis import strategies as st

from binhouse.demo.mysql_server import MySQLServer
from tests.support.compare import assert_equal
from tests.support.databases import fresh_database
from tests.support.random_columns import CHARSETS, EVERY_TYPE, texts, vectors
from tests.support.random_tables import LENIENT, sample, tables
from tests.support.service import plain_chdb, sync_once


def of_every_type(seed):
    return [
        table
        for i, family in enumerate(EVERY_TYPE)
        for table in sample(tables(family), 3, seed * 100 + i)
    ]


def in_every_charset(seed):
    """One to a table, so that most of them are also in a key."""
    return [
        table
        for i, charset in enumerate(CHARSETS)
        for table in sample(tables(texts(st.just(charset)), others=0), 1, seed * 100 + i)
    ]


def very_wide(seed):
    """Past 250 columns, the binlog's column count takes three bytes."""
    return [
        table
        for padding in (250, 330)
        for table in sample(tables(st.one_of(EVERY_TYPE), 4, padding), 1, seed * 1000 + padding)
    ]


def before_copy(name, table):
    return table.create(name) + table.insert(name, range(4))


def after_copy(name, table):
    return (
        f"DELETE FROM {name} WHERE n = 0;\n"
        + table.overwrite(name, 1, like=7)
        + f"UPDATE {name} SET n = 102 WHERE n = 2;\n"
        + table.insert(name, range(4, 7))
        + table.overwrite(name, 4, like=0)
    )


def check(server, examples, folder):
    def run(part):
        script = LENIENT + "".join(part(f"t{i}", table) for i, table in enumerate(examples))
        (folder / f"{part.__name__}.sql").write_text(script)  # To reproduce a failure by hand.
        server.run(script.encode(), database)

    with fresh_database(server) as database:
        run(before_copy)
        sync_once(server.url(database), folder / "streamed")
        run(after_copy)
        log = sync_once(server.url(database), folder / "streamed")
        # Every change comes from the binlog, but for a label that only a row can spell out.
        assert log.count(" is live: ") == log.count("to learn its spelling"), log
        sync_once(server.url(database), folder / "copied")
        with plain_chdb(folder / "copied") as copied:
            assert_equal(server, database, copied)
        with plain_chdb(folder / "streamed") as streamed:
            assert_equal(server, database, streamed)


@pytest.mark.parametrize("examples", [of_every_type, in_every_charset, very_wide])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 8))]
)
def test_copy_stream_and_mysql_are_equal(request, examples, seed, tmp_path):
    server = request.getfixturevalue("mysql_gtid" if seed % 2 else "mysql")
    check(server, examples(seed), tmp_path)


@pytest.mark.long
def test_vectors_on_mysql_9(tmp_path):
    with MySQLServer("9") as server:
        check(server, sample(tables(vectors()), 12, 0), tmp_path)
