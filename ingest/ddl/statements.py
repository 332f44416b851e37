"""Tells what kind of statement a Query event holds. One that is not known may write anywhere."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from ingest.ddl import table_statements as tables
from ingest.ddl.charsets import UTF8, Declared
from ingest.ddl.effects import (
    Alter,
    AnyWrite,
    Create,
    CreateLike,
    DatabaseCollation,
    Drop,
    DropDatabase,
    Effect,
    Rename,
    Truncate,
    Unsure,
)
from ingest.ddl.options import Options
from ingest.ddl.reader import Reader
from ingest.ddl.session import Mode, Session, Unreadable
from ingest.ddl.tokens import tokenize

_HARMLESS = (
    "GRANT", "REVOKE", "FLUSH", "OPTIMIZE", "INSTALL", "UNINSTALL", "RENAME USER", "SET PASSWORD",
    "SET DEFAULT ROLE", "ANALYZE TABLE", "ANALYZE TABLES",  # MariaDB's ANALYZE UPDATE does write.
)  # fmt: skip
_OTHER_OBJECTS = (
    "AGGREGATE", "ALGORITHM", "DEFINER", "EVENT", "FUNCTION", "INSTANCE", "JSON", "LIBRARY",
    "LOGFILE", "PACKAGE", "PROCEDURE", "RESOURCE", "ROLE", "SEQUENCE", "SERVER",
    "SPATIAL REFERENCE", "SQL SECURITY", "TABLESPACE", "TRIGGER", "UNDO", "USER", "VIEW",
)  # fmt: skip
_VERBS = (
    "ALTER", "ANALYZE", "CALL", "CREATE", "DELETE", "DO", "DROP", "IMPORT", "INSERT", "LOAD",
    "RENAME", "REPAIR", "REPLACE", "SELECT", "SET", "TRUNCATE", "UPDATE", "WITH",
)  # fmt: skip
_RESERVED_OPTIONS = ("DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ")
_UNRESERVED_OPTIONS = ("CHARSET", "ENCRYPTION", "COMMENT")
_HARMLESS_SETTINGS = (
    "FOREIGN_KEY_CHECKS", "INNODB_LOCK_WAIT_TIMEOUT", "LOCK_WAIT_TIMEOUT", "MAX_STATEMENT_TIME",
    "UNIQUE_CHECKS",
)  # fmt: skip

# The server logs its own rendering of a CREATE TABLE that has a query or gets an invisible key,
# and of a DROP TABLE. A dump looks the same, so this is only a suspicion.
_PRINTED = re.compile(rb"CREATE (OR REPLACE )?TABLE [^\n]* \(\n  |DROP TABLE ")


def read_statement(sql: bytes, session: Session) -> list[Effect]:
    """Not for BEGIN, COMMIT, ROLLBACK, SAVEPOINT and XA, which are the caller's."""
    if not session.takes_effect:
        return []
    printed = _PRINTED.match(sql) is not None
    verb = "statement"
    try:
        reader = _reader(sql, session, printed)
        verb = reader.at(*_VERBS) or verb
        effects = _effects(reader)
        if printed:
            effects = _as_printed(effects, sql, session)
    except Unreadable:
        return [AnyWrite(verb)]
    if session.thread_specific and any(_may_mean_temporary(e, printed) for e in effects):
        return _doubted(effects)
    return effects


def _reader(sql: bytes, session: Session, printed: bool) -> Reader:
    tokens = takewhile(lambda token: token.keyword != ";", tokenize(sql, session))
    return Reader(tokens, session, printed)


def _effects(reader: Reader) -> list[Effect]:
    if reader.done or reader.take(*_HARMLESS):
        return []
    verb = reader.expect("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR", "SET STATEMENT")
    match verb:
        case "CREATE":
            return _create(reader)
        case "ALTER":
            return _alter(reader)
        case "DROP":
            return _drop(reader)
        case "RENAME":
            reader.expect("TABLE", "TABLES")
            return tables.rename_tables(reader)
        case "TRUNCATE":
            reader.take("TABLE")
            name = reader.table()
            reader.skip_wait()
            reader.end()
            return [Truncate(name)]
        case "REPAIR":
            reader.expect("TABLE", "TABLES", "VIEW")
            return [Unsure(item.table()) for item in reader.items()]
    return _with_settings(reader)


def _create(reader: Reader) -> list[Effect]:
    replaces = bool(reader.take("OR REPLACE"))
    if replaces and reader.take("SEQUENCE"):
        return [Unsure(reader.table())]  # A sequence is a kind of table, and can replace one.
    if reader.take(*_OTHER_OBJECTS, "TEMPORARY SEQUENCE"):
        return []
    if reader.take("TEMPORARY TABLE"):
        return [AnyWrite("CREATE")] if tables.has_query(reader.rest()) else []
    if reader.take("TABLE"):
        return tables.create_table(reader, replaces)
    if reader.take("DATABASE", "SCHEMA"):
        if_not_exists = bool(reader.take("IF NOT EXISTS"))
        database = reader.database()
        created = _database_collation(reader, database, if_not_exists, is_new=True)
        return [DropDatabase(database), *created] if replaces else created
    kind = reader.take("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
    reader.expect("INDEX")
    return tables.create_index(reader, kind, replaces)


def _alter(reader: Reader) -> list[Effect]:
    if reader.take(*_OTHER_OBJECTS):
        return []
    if reader.take("DATABASE", "SCHEMA"):
        # The name may be left out, and a database may be called `charset`.
        unnamed = reader.at(*_RESERVED_OPTIONS) or (
            reader.at(*_UNRESERVED_OPTIONS)
            and reader.peek(1).keyword not in _RESERVED_OPTIONS + _UNRESERVED_OPTIONS
        )
        database = reader.folded(reader.session.database) if unnamed else reader.database()
        return _database_collation(reader, database, if_not_exists=False, is_new=False)
    ignores = False
    while word := reader.take("ONLINE", "IGNORE"):
        ignores |= word == "IGNORE"
    reader.expect("TABLE")
    return tables.alter_table(reader, ignores)


def _drop(reader: Reader) -> list[Effect]:
    if reader.take(*_OTHER_OBJECTS, "TEMPORARY"):
        return []
    what = reader.expect("TABLE", "TABLES", "DATABASE", "SCHEMA", "INDEX")
    if what == "INDEX":
        return tables.drop_index(reader)
    reader.take("IF EXISTS")
    if what in ("DATABASE", "SCHEMA"):
        return [DropDatabase(reader.database())]
    return [Drop(item.table()) for item in reader.items()]


def _database_collation(
    reader: Reader, database: str, if_not_exists: bool, is_new: bool
) -> list[Effect]:
    options = Options()
    try:
        while not reader.done:
            options.read(reader)
        if options.text == Declared() and not is_new:
            return []
        collation = options.text.resolve(reader.session.server_collation, reader.session)
    except Unreadable:
        collation = None
    return [DatabaseCollation(database, collation, if_not_exists)]


def _with_settings(reader: Reader) -> list[Effect]:
    """MariaDB's SET STATEMENT a = 1, b = 2 FOR …"""
    settings = []
    while not reader.take("FOR"):
        settings.append(reader.next())
    items = reader.over(settings).items()
    # The text was parsed under the session's sql_mode, but the statement's is the one logged.
    if any(item.peek().text.upper() == "SQL_MODE" for item in items):
        raise Unreadable
    effects = _effects(reader)
    return effects if all(item.at(*_HARMLESS_SETTINGS) for item in items) else _doubted(effects)


def _as_printed(effects: list[Effect], sql: bytes, session: Session) -> list[Effect]:
    """The server prints in UTF-8 and with backslash escapes, whatever the session's settings."""
    if b"\\" in sql and Mode.NO_BACKSLASH_ESCAPES in session.mode and sql.startswith(b"CREATE"):
        effects = _doubted(effects)
    if sql.isascii() or session.client_charset in UTF8 or not _is_utf8(sql):
        return effects
    utf8 = dict.fromkeys(session.server.collations, "utf8mb4_bin")
    as_utf8 = replace(session, server=replace(session.server, collations=utf8))
    return _doubted(effects + _effects(_reader(sql, as_utf8, printed=True)))


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _may_mean_temporary(effect: Effect, printed: bool) -> bool:
    """A temporary table hides the table of its name. Only for DROP does the log say which."""
    if isinstance(effect, Create):
        return printed  # A table LIKE a temporary one is printed without its character set.
    return isinstance(effect, Alter | Rename | Truncate | CreateLike)


def _doubted(effects: list[Effect]) -> list[Effect]:
    return list(dict.fromkeys(doubt for effect in effects for doubt in _doubts(effect)))


def _doubts(effect: Effect) -> Iterator[Effect]:
    match effect:
        case Alter():
            yield replace(effect, change=tables.unknown, new_name=None)
            if effect.new_name:
                yield Unsure(effect.new_name)
        case Rename():
            yield from (Unsure(effect.old), Unsure(effect.new))
        case Create() | CreateLike() | Truncate() | Drop():
            yield Unsure(effect.name)
        case DatabaseCollation():
            yield replace(effect, collation=None)
        case _:
            yield effect
