"""Reads indexes, foreign keys and checks."""

from dataclasses import dataclass
from typing import NamedTuple

from changes.schema import Action, Name
from ingest.ddl.reader import Reader
from ingest.ddl.session import Unreadable
from ingest.ddl.tokens import Lexeme

_KINDS = ("PRIMARY", "UNIQUE", "FOREIGN", "CHECK")
CONSTRAINT_STARTS = ("CONSTRAINT", "KEY", "INDEX", "FULLTEXT", "SPATIAL", *_KINDS)

_ACTIONS = {
    "CASCADE": Action.CASCADE,
    "SET NULL": Action.SET_NULL,
    "RESTRICT": Action.NOTHING,
    "NO ACTION": Action.NOTHING,
}


class Part(NamedTuple):
    column: str
    """Empty for an expression."""
    prefix: int = 0


@dataclass(frozen=True)
class Index:
    name: str
    """Empty if the server is to choose."""
    parts: tuple[Part, ...]
    unique: bool = False
    primary: bool = False
    hashed: bool = False


@dataclass(frozen=True)
class Reference:
    name: str
    """Empty if the server is to choose."""
    index_name: str
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...]
    on_delete: Action
    on_update: Action


@dataclass(frozen=True)
class Check:
    pass


Constraint = Index | Reference | Check


def read_constraint(reader: Reader, database: str) -> Constraint:
    symbol = ""
    if reader.take("CONSTRAINT") and not reader.at(*_KINDS):
        symbol = reader.identifier()
    if reader.take("CHECK"):
        skip_check(reader)
        reader.end()
        return Check()
    if reader.take("FOREIGN KEY"):
        index_name = "" if reader.at("(") else reader.identifier()
        columns = _names(reader)
        reader.expect("REFERENCES")
        server = reader.session.server
        if server.mariadb and symbol and index_name not in ("", symbol):
            raise Unreadable  # Which name it takes depends on `foreign_key_checks`.
        named_by_index = server.mariadb or server.version < (8, 0, 16)
        name = symbol or (index_name if named_by_index else "")
        reference = read_reference(reader, database, columns, name, symbol or index_name)
        reader.end()
        return reference
    kind = reader.take("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL")
    reader.take("KEY", "INDEX")
    reader.take("IF NOT EXISTS")
    name = symbol if reader.at("(", "USING") else reader.identifier()
    return read_index(reader, name, kind)


def read_index(reader: Reader, name: str, kind: str) -> Index:
    """From after the index's name to the end."""
    method = reader.next().keyword if reader.take("USING", "TYPE") else ""
    parts = tuple(map(_part, reader.group().items()))
    # No option of an index has a bearing on rows, but a partition clause may follow with no comma.
    words = {method, *(token.keyword for token in reader.rest())}
    if words & {"PARTITION", "PARTITIONING"}:
        raise Unreadable
    primary = kind == "PRIMARY"
    return Index(name, parts, primary or kind == "UNIQUE", primary, "HASH" in words)


def read_reference(
    reader: Reader, database: str, columns: tuple[str, ...], name: str = "", index_name: str = ""
) -> Reference:
    """From after REFERENCES."""
    parent = reader.table(database)
    parent_columns = _names(reader)
    if reader.take("MATCH"):
        raise Unreadable  # Some versions then ignore the actions.
    actions = {"ON DELETE": Action.NOTHING, "ON UPDATE": Action.NOTHING}
    while event := reader.take(*actions):
        actions[event] = _ACTIONS[reader.expect(*_ACTIONS)]
    return Reference(name, index_name, columns, parent, parent_columns, *actions.values())


def skip_check(reader: Reader) -> None:
    """From after CHECK."""
    reader.group()
    reader.take("ENFORCED", "NOT ENFORCED")


def _names(reader: Reader) -> tuple[str, ...]:
    return tuple(item.identifier() for item in reader.group().items())


def _part(reader: Reader) -> Part:
    if reader.peek().lexeme is Lexeme.SYMBOL:
        return Part("")
    part = Part(reader.identifier(), reader.group().integer() if reader.at("(") else 0)
    reader.take("ASC", "DESC")
    reader.end()
    return part
