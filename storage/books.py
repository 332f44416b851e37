"""The store's record of its commits. One row in `commits` is what makes a commit happen."""

from typing import NamedTuple

import pyarrow as pa

from changes.errors import Fatal
from changes.messages import Commit
from changes.plain import pack_commit, unpack_commit
from storage.engine import Engine, rows
from storage.holdings import Holdings
from storage.site import Site

FORMAT = 1
COMMITS, CATALOGS = "commits", "catalogs"
IN_STEP = "in_step"
"""Where there are replicas: a view of one 0, which fails on a replica that is behind."""


class Entry(NamedTuple):
    commit: Commit
    holdings: Holdings
    side: int
    """Catalogs take turns in two rows, so that writing one never harms the committed one."""


def watermark(site: Site) -> str:
    """An expression for the version of the last commit, on the shard that works it out."""
    in_step = f" + (SELECT * FROM {site.book(IN_STEP)})" if site.replicated else ""
    fresh = " SETTINGS select_sequential_consistency = 1" if site.cloud else ""
    return f"(SELECT max(version){in_step} FROM {site.book(COMMITS)}{fresh})"


def recover(engine: Engine) -> Entry | None:
    """A commit has happened once any shard has its row, as all had its rows by then."""
    last = read_last(engine)
    _create(engine)
    versions = rows(engine, f"SELECT max(version) FROM {engine.site.book(COMMITS)}")
    if last and len(set(versions)) > 1:
        write(engine, last, last.commit, last.holdings)
    return last


def read_last(engine: Engine) -> Entry | None:
    commits, catalogs = engine.site.book(COMMITS), engine.site.book(CATALOGS)
    if (1,) not in rows(engine, f"EXISTS TABLE {commits}"):
        return None
    latest = f"FROM {commits} ORDER BY version DESC LIMIT 1"
    found = rows(engine, f"SELECT format {latest}")
    if not found:
        return None
    if (newest := max(found)[0]) > FORMAT:
        raise Fatal(
            f"The store has format {newest}, and this binhouse reads up to {FORMAT}."
            " Upgrade binhouse."
        )
    _, commit, side = max(rows(engine, f"SELECT version, commit, side {latest}"))
    (holdings,), *_ = rows(engine, f"SELECT holdings FROM {catalogs} FINAL WHERE side = {side}")
    return Entry(unpack_commit(commit), Holdings.unpacked(holdings), side)


def write(engine: Engine, last: Entry | None, commit: Commit, holdings: Holdings) -> Entry:
    side = last.side if last else 0
    if last is None or holdings is not last.holdings:
        side = 1 - side
        _insert(engine, CATALOGS, side=side, holdings=holdings.packed())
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
    commits = engine.site.book(COMMITS)
    engine.write(commits, f"TRUNCATE TABLE {commits}")


def _create(engine: Engine) -> None:
    site = engine.site
    for database in site.books, site.data:
        engine.run(site.create_database(database))
    columns = "side UInt8, holdings String"
    engine.run(site.create_table(site.book(CATALOGS), columns, "ORDER BY side", may_exist=True))
    columns = "format UInt32, version UInt64, side UInt8, commit String"
    engine.run(
        site.create_table(site.book(COMMITS), columns, "ORDER BY format", "version", may_exist=True)
    )


def _insert(engine: Engine, book: str, **values: object) -> None:
    table = engine.site.book(book)
    row = pa.table({column: [value] for column, value in values.items()})
    statement = f"INSERT INTO {table} ({', '.join(values)}) SELECT * FROM {engine.given}"
    engine.write(table, statement, row)
