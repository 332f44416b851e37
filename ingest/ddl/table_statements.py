"""The statements that create, alter, rename and drop tables.

Names are read at once. The rest is read when a definition is asked for, so that a statement that
cannot be followed still says which tables to copy.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from changes.schema import Definition, Name
from ingest.ddl.alter import altered
from ingest.ddl.clauses import Clauses, read_clauses
from ingest.ddl.constraints import read_index
from ingest.ddl.create import define
from ingest.ddl.effects import Alter, AnyWrite, Create, CreateLike, Drop, Effect, Rename, Unsure
from ingest.ddl.reader import Reader
from ingest.ddl.session import Unreadable
from ingest.ddl.tokens import Token


def create_table(reader: Reader, replaces: bool) -> list[Effect]:
    if_not_exists = bool(reader.take("IF NOT EXISTS"))
    name = reader.table()
    effects: list[Effect] = [Drop(name)] if replaces else []
    if reader.take("LIKE", "( LIKE"):
        return [*effects, CreateLike(name, reader.table(), if_not_exists)]
    tokens = reader.rest()
    if has_query(tokens):
        return [*effects, Unsure(name), AnyWrite("CREATE")]

    def definition(collation: str | None) -> Definition | None:
        return _if_readable(lambda: define(reader.over(tokens), name, collation))

    return [*effects, Create(name, if_not_exists, definition)]


def has_query(tokens: list[Token]) -> bool:
    """Whether a CREATE TABLE takes rows from a query, which may call a function that writes."""
    words = [token.keyword for token in tokens]
    return any(
        word in ("SELECT", "TABLE") or (word == "VALUES" and following not in ("LESS", "IN"))
        for word, following in zip(words, [*words[1:], ""], strict=True)
    )


def alter_table(reader: Reader, ignores: bool) -> list[Effect]:
    optional = reader.take("IF EXISTS")
    name = reader.table()
    reader.skip_wait()
    tokens = reader.rest()
    if others := [rest.table() for rest in _after("TABLE", reader, tokens)]:
        # EXCHANGE PARTITION, and MariaDB's CONVERT PARTITION and CONVERT TABLE.
        return [Unsure(table) for table in (name, *others)]
    if reader.over(tokens).at("IMPORT", "DISCARD"):
        return [Unsure(name)]

    new_name = name
    for rest in _after("RENAME", reader, tokens):
        if not rest.at("COLUMN", "INDEX", "KEY"):
            rest.take("TO", "AS", "=")
            new_name = rest.table()
    # Servers differ on which database an unqualified parent is in when the child moves.
    references = dict.fromkeys(
        rest.table(database)
        for database in (name.database, new_name.database)
        for rest in _after("REFERENCES", reader, tokens)
    )

    def clauses() -> Clauses:
        # IGNORE deletes the rows that a new unique index or check refuses.
        if ignores or (references and new_name != name):
            raise Unreadable
        return read_clauses(reader.over(tokens), name.database)

    alter = replace(_alter(name, clauses, reader), references=tuple(references))
    if new_name == name:
        return [alter]
    if optional:
        return [replace(alter, change=unknown), Unsure(new_name)]
    return [replace(alter, new_name=new_name)]


def create_index(reader: Reader, kind: str, replaces: bool) -> list[Effect]:
    reader.take("IF NOT EXISTS")
    index_name = reader.identifier()
    method = [reader.next(), reader.next()] if reader.at("USING", "TYPE") else []
    reader.expect("ON")
    name = reader.table()
    tokens = method + reader.rest()

    def clauses() -> Clauses:
        return Clauses(
            added=[read_index(reader.over(tokens), index_name, kind)],
            dropped_indexes={index_name.lower()} if replaces else set(),
            may_copy=_says_copy(tokens),
        )

    return [_alter(name, clauses, reader)]


def drop_index(reader: Reader) -> list[Effect]:
    reader.take("IF EXISTS")
    index_name = reader.identifier().lower()
    reader.expect("ON")
    name = reader.table()
    clauses = Clauses(dropped_indexes={index_name}, may_copy=_says_copy(reader.rest()))
    return [_alter(name, lambda: clauses, reader)]


def rename_tables(reader: Reader) -> list[Effect]:
    # With IF EXISTS, the log does not say which of the renames took place.
    optional = reader.take("IF EXISTS")
    effects: list[Effect] = []
    for item in reader.items():
        old = item.table()
        item.skip_wait()
        item.expect("TO")
        new = item.table()
        item.end()
        effects += [Unsure(old), Unsure(new)] if optional else [Rename(old, new)]
    return effects


def unknown(_: object) -> None:
    """As the `change` of an Alter that cannot be followed."""


def _alter(name: Name, clauses: Callable[[], Clauses], reader: Reader) -> Alter:
    def change(old: Definition) -> Definition | None:
        return _if_readable(lambda: altered(old, clauses(), name, reader.session))

    return Alter(name, change)


def _if_readable(read: Callable[[], Definition]) -> Definition | None:
    try:
        return read()
    except Unreadable:
        return None


def _after(keyword: str, reader: Reader, tokens: list[Token]) -> Iterator[Reader]:
    """What follows each use of a reserved word, which as such cannot be a name."""
    return (reader.over(tokens[i + 1 :]) for i, t in enumerate(tokens) if t.keyword == keyword)


def _says_copy(tokens: list[Token]) -> bool:
    return any(token.text.upper() == "COPY" for token in tokens)
