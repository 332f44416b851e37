"""Where a target stands, as any reader can find out."""

from typing import NamedTuple, cast

import pyarrow as pa

from binhouse.query import Reader
from changes.catalog import State
from changes.errors import Fatal
from changes.messages import Commit
from changes.schema import Name
from storage import books
from storage.engine import Engine
from storage.holdings import Holdings
from storage.site import Site


class Standing(NamedTuple):
    commit: Commit
    holdings: Holdings

    def names(self) -> list[Name]:
        """MySQL's tables that are mirrored or are to be."""
        catalog = self.holdings.catalog
        watched = {t.name for t in catalog.followed.values() if t.state is State.WATCHED}
        return sorted({*catalog.followed, *catalog.shown, *catalog.waiting} - watched)

    def is_held(self, name: Name) -> bool:
        """Whether its copy cannot succeed until a person removes the cause."""
        wait = self.holdings.catalog.waiting.get(name)
        return bool(wait and wait.held)

    def why_behind(self, name: Name) -> str:
        """Empty if the table is as of the last commit."""
        catalog = self.holdings.catalog
        if wait := catalog.waiting.get(name):
            return wait.reason
        table = catalog.followed.get(name)
        if table and table.stored in self.holdings.held:
            return self.holdings.held[table.stored]
        return "its copy is not complete" if table and table.state is State.COPYING else ""


class _Selecting(NamedTuple):
    read: Reader
    site: Site

    def select(self, sql: str, given: None = None) -> pa.Table:
        answer = b"".join(self.read(sql, "ArrowStream"))
        table = pa.ipc.open_stream(answer).read_all() if answer else pa.table({})
        columns = [c.cast(pa.binary()) if c.type == pa.string() else c for c in table.columns]
        return pa.table(columns, names=table.column_names)

    def everywhere(self, sql: str) -> list[pa.Table]:
        return [self.select(sql)]


def as_engine(read: Reader, site: Site) -> Engine:
    """It can only select, and sees one shard."""
    return cast(Engine, _Selecting(read, site))


def read_standing(read: Reader, site: Site) -> Standing:
    last = books.read_last(as_engine(read, site))
    if last is None:
        raise Fatal("Nothing was ever committed to this target. Run binhouse sync first.")
    return Standing(last.commit, last.holdings)
