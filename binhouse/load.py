"""`binhouse load`: on a server, or through a running sync, or else on the folder itself."""

import fcntl
import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from binhouse.query import Reader, open_reader, site_of
from binhouse.standing import read_standing
from changes.errors import Fatal, Unavailable
from changes.schema import Name
from storage import books, sql
from storage.loads.files import Dialect, File, columns_for
from storage.loads.table import Destination, Mode, OwnTable
from storage.server import address, survey
from storage.server.node import GIVEN, Node
from storage.site import Site
from views.keeper import MARK

_BLOCK_FILE = "binhouse.load"

log = logging.getLogger(__name__)


class _Folder:
    is_embedded = True

    def __init__(self, folder: Path, read: Reader, stack: ExitStack) -> None:
        """Blocks reach the engine through a file in the store. Its lock makes loads take turns."""
        self._read, self._path = read, folder.resolve() / _BLOCK_FILE
        if {"*", "{"} & {*str(self._path)}:
            raise Fatal(f"ClickHouse takes the * or {{ in {folder} for a pattern. Rename it.")
        self._block = stack.enter_context(self._path.open("ab", buffering=0))
        fcntl.flock(self._block, fcntl.LOCK_EX)
        stack.callback(self._block.truncate, 0)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return _rows(self._read, query)

    def run(self, statement: str) -> None:
        b"".join(self._read(statement, "Null"))

    def insert(self, into: str, structure: str, block: bytes) -> None:
        try:
            self._path.write_bytes(block)
        except OSError as error:
            raise Fatal(f"Cannot write {self._path}: {error.strerror}.") from None
        arguments = ", ".join(map(sql.text, (str(self._path), "RowBinary", structure)))
        self.run(f"{into} SELECT * FROM file({arguments})")


class _Server:
    is_embedded = False

    def __init__(self, target: str, stack: ExitStack) -> None:
        """One host, as that alone has the twin."""
        server = address.parse(target)
        self._node = stack.enter_context(closing(Node(server, server.hosts[0])))
        survey.prepare(self._node)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        found = self._node.rows(query)
        return [tuple(v.decode() if isinstance(v, bytes) else v for v in row) for row in found]

    def run(self, statement: str) -> None:
        self._node.ask(statement)

    def insert(self, into: str, structure: str, block: bytes) -> None:
        self._node.send(f"{into} SELECT * FROM {GIVEN}", structure, block)


def run_load(target: str, table: str, paths: Sequence[Path], mode: Mode, dialect: Dialect) -> None:
    database, dot, bare = table.partition(".")
    name = Name(database, bare) if dot else Name("default", table)
    _check(target, name, paths, dialect)
    with ExitStack() as stack:
        read, site = stack.enter_context(open_reader(target)), site_of(target)
        to = _Server(target, stack) if "://" in target else _Folder(Path(target), read, stack)
        _refuse_the_mirror(to, read, site, name)
        own = OwnTable(to, name)
        own.check(mode)
        if not own.exists and (site.cluster or not dialect.has_header):
            raise Fatal(f"There is no table {name}. Make it first, with binhouse query.")
        [(time_zone,)] = to.rows("SELECT timezone()")
        files = [File(path, dialect, time_zone, stack) for path in paths]
        columns = own.columns("EPHEMERAL") if own.exists else columns_for(files)
        try:
            count = own.load(files, columns, mode)
        except Unavailable as error:
            raise Fatal(f"{name} is as it was. {error}") from None
    if not own.exists:
        log.info("made %s (%s)", name, ", ".join(f"{c.name} {c.type}" for c in columns))
    log.info("loaded %s rows into %s", f"{count:,}", name)


def _check(target: str, name: Name, paths: Sequence[Path], dialect: Dialect) -> None:
    if target.startswith("kafka://"):
        raise Fatal("A topic carries only MySQL's tables. Load into the store that reads it.")
    if not all(name):
        raise Fatal("Write the table as database.table.")
    if len(dialect.delimiter) != 1 or dialect.delimiter in '"\r\n':
        raise Fatal("--delimiter takes one character, such as ';', or '\\t' for a tab.")
    for path in paths:
        if not path.is_file():
            raise Fatal(f"{path} is not a file." if path.exists() else f"There is no file {path}.")


def _refuse_the_mirror(to: Destination, read: Reader, site: Site, name: Name) -> None:
    """That of any store on the server, and also a table whose first copy has yet to end."""
    found = to.rows(
        f"SELECT database FROM system.tables WHERE name IN ('{books.COMMITS}', '{books.CATALOGS}')"
        " GROUP BY database HAVING count() = 2"
    )
    stores = {store for (store,) in found}
    taken = {database for store in {site.books, *stores} for database in Site(store).own_databases}
    if name.database in taken or name.database.lower() in ("system", "information_schema"):
        raise Fatal(f"The database {name.database} is not for tables of your own. Name another.")
    mirrored = {
        Name(*view)
        for view in to.rows(
            f"SELECT database, name FROM system.tables WHERE startsWith(comment, '{MARK}')"
            " AND engine IN ('View', 'Distributed')"
        )
    }
    if site.books in stores and to.rows(f"SELECT 1 FROM {site.book(books.COMMITS)} LIMIT 1"):
        catalog = read_standing(read, site).holdings.catalog
        mirrored |= {table.view for table in catalog.followed.values()} | {*catalog.waiting}
    if name in mirrored:
        raise Fatal(f"{name} is mirrored from MySQL, and only sync writes it. Name another table.")


def _rows(read: Reader, query: str) -> list[tuple[Any, ...]]:
    query += " SETTINGS output_format_json_quote_64bit_integers = 0"
    return [
        tuple(json.loads(row)) for row in b"".join(read(query, "JSONCompactEachRow")).splitlines()
    ]
