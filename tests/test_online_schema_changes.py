"""Percona's real pt-online-schema-change, and the statements of gh-ost, under write load."""

import os
import subprocess
import threading

import pytest

from tests.support import debian
from tests.support.databases import fresh_database
from tests.support.in_process import assert_catches_up
from tests.support.replication import await_entries, diary_load, open_diary
from tests.support.service import PATIENCE, Sync

ROWS = 20_000
IN_PLACE = "ADD note VARCHAR(9) NOT NULL DEFAULT 'none'"
CONVERTING = "MODIFY n DECIMAL(12, 2), ADD mark CHAR(1) DEFAULT 'é' AFTER id"


@pytest.fixture
def shop(mysql):
    with fresh_database(mysql) as database:
        open_diary(mysql, database)
        mysql.run(
            b"SET cte_max_recursion_depth = %d; INSERT INTO tally WITH RECURSIVE s (n) AS"
            b" (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n, n FROM s"
            % (ROWS, ROWS),
            database,
        )
        yield database


def rows_copied(log, table="tally"):
    """By all the copies of the table and its working tables that were finished."""
    lines = [line.partition(" is live: ") for line in log.splitlines()]
    return sum(int(rest.split()[0]) for name, _, rest in lines if rest and table in name)


def percona(server, database, alter, *options):
    root = debian.unpack("percona-toolkit", "libmariadb3")
    done = subprocess.run(
        [
            *("perl", root / "usr/bin/pt-online-schema-change", "--execute", "--alter", alter),
            *("--no-version-check", "--recursion-method=none", "--chunk-size=1000", *options),
            f"S={server.folder / 'socket'},u=root,A=utf8mb4,D={database},t=tally",
        ],
        env=os.environ | debian.environment(root),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert "Successfully altered" in done.stdout, done.stdout + done.stderr


def gh_ost(server, database, alter):
    """What gh-ost sends, cut-over included. It leaves the old table behind, as `_tally_del`."""

    def run(*statements):
        for statement in statements:
            cursor.execute(statement.replace(" ", " /* gh-ost */ ", 1))

    def note(hint, value):
        run(
            f"insert into _tally_ghc (id, hint, value) values (NULLIF(0, 0), '{hint}', '{value}')"
            " on duplicate key update last_update=NOW(), value=VALUES(value)"
        )

    with server.connect(database) as connection, connection.cursor() as cursor:
        run(
            "drop table if exists _tally_ghc",
            "create table _tally_ghc (id bigint unsigned auto_increment, last_update timestamp"
            " not null DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, hint varchar(64)"
            " charset ascii not null, value varchar(4096) charset ascii not null, primary key(id),"
            " unique key hint_uidx(hint)) auto_increment=256 comment='gh-ost changelog'",
            "create table _tally_gho like tally",
            f"alter table _tally_gho {alter}",
        )
        note("state", "GhostTableMigrated")
        for first in range(0, ROWS + 1, 1000):
            run(
                "insert ignore into _tally_gho (id, n) (select id, n from tally force index"
                f" (PRIMARY) where id >= {first} and id < {first + 1000} lock in share mode)"
            )
            note("heartbeat", first)
            cursor.execute("DO SLEEP(0.05)")
        run(
            "create table _tally_del (id int auto_increment primary key) engine=InnoDB"
            " comment='ghost-cut-over-sentry'",
            "lock tables tally write, _tally_del write",
        )
        # In place of gh-ost's reading of the binlog: the rows that the load has changed.
        cursor.execute("select id, n from tally where id < 50")
        for row in cursor.fetchall():
            server.rows(f"replace into {database}._tally_gho (id, n) values (%s, %s)", row)
        rename = b"rename /* gh-ost */ table tally to _tally_del, _tally_gho to tally"
        renaming = threading.Thread(target=server.run, args=[rename, database])
        renaming.start()
        while renaming.is_alive() and not server.rows(
            "SELECT 1 FROM performance_schema.processlist"
            " WHERE info LIKE 'rename%' AND state LIKE '%metadata lock'"
        ):
            pass
        run("drop table if exists _tally_del", "unlock tables")
        renaming.join()
        run("drop table if exists _tally_ghc")


@pytest.mark.long
@pytest.mark.parametrize("tool", [percona, gh_ost])
@pytest.mark.parametrize("alter", [IN_PLACE, CONVERTING], ids=["in place", "converting"])
def test_while_following_the_table_is_not_read_again(mysql, shop, tool, alter, tmp_path):
    with Sync(mysql.url(shop), tmp_path) as sync:
        sync.wait_until_equal(mysql, shop)
        earlier = len(sync.log())
        with diary_load(mysql, shop):
            await_entries(sync, 20, shop)
            tool(mysql, shop, alter)
            await_entries(sync, 20, shop)
        sync.wait_until_equal(mysql, shop)
        # At most the part of the new table that was filled before sync saw it.
        assert rows_copied(sync.log()[earlier:]) <= (0 if alter == IN_PLACE else ROWS + 1)


@pytest.mark.parametrize("tool", [pytest.param(percona, marks=pytest.mark.long), gh_ost])
def test_when_behind_readers_keep_the_old_table_and_it_is_read_once(mysql, shop, tool, tmp_path):
    assert_catches_up(mysql, shop, tmp_path)
    with diary_load(mysql, shop):
        tool(mysql, shop, CONVERTING)
    mysql.run(b"DROP TABLE IF EXISTS _tally_del; CREATE TABLE marker (n INT)", shop)
    with mysql.connect(shop) as blocker:
        blocker.query("LOCK TABLES tally WRITE")
        with Sync(mysql.url(shop), tmp_path) as sync:
            sync.wait_until_following()
            marker = f"SELECT 1 FROM system.tables WHERE database = '{shop}' AND name = 'marker'"
            sync.wait_until(lambda: sync.query(marker), "the cut-over to be read")
            assert sync.query(f"SELECT toInt32(count()) FROM {shop}.tally") == [[ROWS + 1]]
            blocker.query("UNLOCK TABLES")
            sync.wait_until_equal(mysql, shop)
            assert rows_copied(sync.log()) == ROWS + 1


@pytest.mark.long
def test_cascades_go_on_after_percona_has_replaced_a_parent(mysql, shop, tmp_path):
    mysql.run(
        b"CREATE TABLE mark (id INT PRIMARY KEY, tally INT,"
        b" FOREIGN KEY (tally) REFERENCES tally (id) ON DELETE CASCADE);"
        b"INSERT INTO mark SELECT id, id FROM tally WHERE id < 200",
        shop,
    )
    with Sync(mysql.url(shop), tmp_path) as sync:
        sync.wait_until_equal(mysql, shop)
        percona(mysql, shop, CONVERTING, "--alter-foreign-keys-method=rebuild_constraints")
        for first in 100, 150:
            mysql.rows(f"DELETE FROM {shop}.tally WHERE id BETWEEN {first} AND {first + 9}")
            sync.wait_until_equal(mysql, shop)
        assert mysql.rows(f"SELECT COUNT(*) FROM {shop}.mark") == [(180,)]
