"""The statements that a store would run for a catalog, taken from the code that runs them."""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import cast

import pyarrow as pa

from changes.catalog import Catalog
from changes.messages import Commit
from changes.schema import Name
from changes.settings import DEFAULTS
from storage import layout
from storage.embedded import Embedded
from storage.engine import Engine
from storage.holdings import Holdings
from storage.site import Site
from storage.store import Store
from views.keeper import ViewKeeper


class _Recorder:
    """As much of an `Engine` as it takes to make tables and views."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.statements = [site.create_database(site.data)]

    def run(self, sql: str) -> None:
        self.statements.append(sql)

    def write(self, table: str, sql: str) -> None:
        """Rows are no part of a definition."""

    def select(self, sql: str, given: None = None) -> pa.Table:
        return pa.table({})


def statements(catalog: Catalog, site: Site) -> list[str]:
    """But for those of rollups, whose types only an engine can work out."""
    tables = {
        stored: replace(table, settings=replace(table.settings, rollups=()))
        for stored, table in catalog.tables.items()
    }
    recorder, holdings = _Recorder(site), Holdings(replace(catalog, tables=tables))
    engine = cast(Engine, recorder)
    layout.extend(engine, Holdings(), holdings, 0)
    ViewKeeper(engine).show(holdings, 1)
    return recorder.statements


def rejections(catalog: Catalog) -> dict[Name, str]:
    """Tries the tables that the config shapes, in a store that is thrown away."""
    shaped = {stored: t for stored, t in catalog.tables.items() if t.settings != DEFAULTS}
    if not shaped:
        return {}
    with (
        tempfile.TemporaryDirectory(prefix="binhouse-doctor-") as folder,
        closing(Embedded(Path(folder))) as engine,
        closing(Store(engine, ViewKeeper(engine))) as store,
    ):
        store.recover()
        store.apply(Catalog(1, shaped))
        store.apply(Commit(1, "doctor", {}, 0))
        store.flush()
        return store.wanted_copies()
