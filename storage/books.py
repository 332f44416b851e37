"""The store's record of its commits. One row in `commits` is what makes a commit happen."""

from typing import NamedTuple

import pyarrow as pa

from changes.errors import Fatal
from changes.messages import Commit
from changes.plain import pack_commit, unpack_commit
from storage import sql
from storage.engine import Engine, rows
from storage.holdings import Holdings
from storage.stored_table import DURABLE

FORMAT = 1
COMMITS = sql.name(sql.BOOKS, "commits")
WATERMARK = f"(SELECT max(version) FROM {COMMITS})"
_CATALOGS = sql.name(sql.BOOKS, "catalogs")


class Entry(NamedTuple):
    commit: Commit
    holdings: Holdings
    side: int
    """Catalogs take turns in two rows, so that writing one never harms the committed one."""


def read_last(engine: Engine) -> Entry | None:
    if not rows(engine, f"EXISTS TABLE {COMMITS}")[0][0]:
        return None
    found = rows(engine, f"SELECT format FROM {COMMITS} ORDER BY version DESC LIMIT 1")
    if not found:
        return None
    if found[0][0] > FORMAT:
        raise Fatal(
            f"The store has format {found[0][0]}, and this binhouse reads up to {FORMAT}."
            " Upgrade binhouse."
        )
    [(commit, side)] = rows(
        engine, f"SELECT commit, side FROM {COMMITS} ORDER BY version DESC LIMIT 1"
    )
    [(holdings,)] = rows(engine, f"SELECT holdings FROM {_CATALOGS} FINAL WHERE side = {side}")
    return Entry(unpack_commit(commit), Holdings.unpacked(holdings), side)


def create(engine: Engine) -> None:
    settings = sql.assignments(DURABLE)
    for database in sql.BOOKS, sql.DATA:
        engine.run(f"CREATE DATABASE IF NOT EXISTS {database}")
    engine.run(
        f"CREATE TABLE IF NOT EXISTS {_CATALOGS} (side UInt8, holdings String)"
        f" ENGINE = ReplacingMergeTree ORDER BY side SETTINGS {settings}"
    )
    engine.run(
        f"CREATE TABLE IF NOT EXISTS {COMMITS} (format UInt32, version UInt64, side UInt8,"
        f" commit String) ENGINE = ReplacingMergeTree(version) ORDER BY format SETTINGS {settings}"
    )


def write(engine: Engine, last: Entry | None, commit: Commit, holdings: Holdings) -> Entry:
    side = last.side if last else 0
    if last is None or holdings is not last.holdings:
        side = 1 - side
        _insert(engine, _CATALOGS, side=side, holdings=holdings.packed())
    _insert(
        engine,
        COMMITS,
        format=FORMAT,
        version=commit.version,
        side=side,
        commit=pack_commit(commit),
    )
    return Entry(commit, holdings, side)


def erase(engine: Engine) -> None:
    engine.run(f"TRUNCATE TABLE {COMMITS}")


def _insert(engine: Engine, table: str, **values: object) -> None:
    row = pa.table({column: [value] for column, value in values.items()})
    engine.run(f"INSERT INTO {table} ({', '.join(values)}) SELECT * FROM {engine.given}", row)
