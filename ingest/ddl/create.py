"""The definition of a new table."""

from dataclasses import replace

from changes.schema import Definition, Kind, Name, stored_name
from ingest.ddl.charsets import width
from ingest.ddl.columns import Declaration, read_column
from ingest.ddl.constraints import (
    CONSTRAINT_STARTS,
    Constraint,
    Index,
    Part,
    Reference,
    read_constraint,
)
from ingest.ddl.foreign_keys import added_keys, column_of, with_keys
from ingest.ddl.options import Options, known_engine
from ingest.ddl.reader import Reader
from ingest.ddl.session import Dialect, Mode, Unreadable

_SHORTEST_KEY_LIMIT = 767


def like(definition: Definition) -> Definition:
    """What CREATE TABLE … LIKE makes of a table."""
    columns = tuple(
        replace(column, stored=stored_name(column.name, number), backfill=None)
        for number, column in enumerate(definition.columns, 1)
    )
    stored = {old.stored: new.stored for old, new in zip(definition.columns, columns, strict=True)}
    key = tuple(stored[name] for name in (stored if definition.keyless else definition.key))
    return replace(definition, columns=columns, key=key, foreign_keys=(), columns_ever=len(columns))


def define(reader: Reader, table: Name, database_collation: str | None) -> Definition:
    """From after the table's name."""
    session = reader.session
    if reader.printed and session.mode & Mode.PRINTS_LESS:
        raise Unreadable
    declarations, constraints = _read_elements(reader.group(), table.database)
    options = _read_options(reader)
    collation = options.text.resolve(database_collation, session)
    primary = {
        part.column.lower()
        for index in constraints
        if isinstance(index, Index) and index.primary
        for part in index.parts
    }
    columns = tuple(
        found.column(stored_name(found.name, n), collation, found.name.lower() in primary, session)
        for n, found in enumerate(declarations, 1)
    )
    key = tuple(column.stored for column in columns)
    definition = Definition(columns, key, "", (), collation, options.engine, len(columns))
    if index := _key_index(definition, constraints, session.server):
        key = tuple(column_of(definition, part.column).stored for part in index.parts)
        definition = replace(definition, key=key, key_index=_name(index, definition, constraints))
    return with_keys(definition, added_keys(constraints, table, definition, (), session.server))


def _read_elements(reader: Reader, database: str) -> tuple[list[Declaration], list[Constraint]]:
    declarations = []
    constraints: list[Constraint] = []
    for item in reader.items():
        if item.at(*CONSTRAINT_STARTS):
            constraints.append(read_constraint(item, database))
        else:
            declarations.append(read_column(item, database))
            constraints += declarations[-1].constraints
            item.end()
    return declarations, constraints


def _read_options(reader: Reader) -> Options:
    options = Options(known_engine(reader.session.server.default_engine))
    while not reader.done and not reader.at("PARTITION BY"):
        if not reader.take(",", "START TRANSACTION"):
            options.read(reader)
    while not reader.done:
        # Partitions that name an engine give it to the table.
        if reader.next().keyword == "ENGINE" and known_engine(reader.setting()) != options.engine:
            raise Unreadable
    return options


def _key_index(table: Definition, constraints: list[Constraint], server: Dialect) -> Index | None:
    """The server sorts indexes on whole columns before those on prefixes (`sort_keys`)."""
    unique = [index for index in constraints if isinstance(index, Index) and index.unique]
    if primary := next((index for index in unique if index.primary), None):
        return primary
    candidates = [
        index
        for index in unique
        if all(part.column and not column_of(table, part.column).nullable for part in index.parts)
    ]
    for index in candidates:
        generated = any(column_of(table, part.column).generated for part in index.parts)
        if generated or (server.mariadb and _may_be_hashed(index, table, server)):
            raise Unreadable
    return min(
        candidates, key=lambda index: any(_is_prefix(p, table) for p in index.parts), default=None
    )


def _is_prefix(part: Part, table: Definition) -> bool:
    return part.prefix not in (0, column_of(table, part.column).length)


def _may_be_hashed(index: Index, table: Definition, server: Dialect) -> bool:
    """MariaDB turns a unique index that is too long into a hidden column of hashes."""
    size = 0
    for part in index.parts:
        column = column_of(table, part.column)
        is_large = column.data_type.endswith(("text", "blob")) or column.kind is Kind.GEOMETRY
        if is_large and not part.prefix:
            return True
        characters = part.prefix or column.length or 16
        size += characters * (width(column.charset, server) if column.collation else 1)
    return index.hashed or size > _SHORTEST_KEY_LIMIT


def _name(index: Index, table: Definition, constraints: list[Constraint]) -> str:
    if index.primary:
        return "PRIMARY"
    if index.name:
        return index.name
    # It is named after its first column, with a number if that name is taken.
    name = column_of(table, index.parts[0].column).name
    taken = {"primary"}
    for other in constraints:
        if other is index:
            break
        if isinstance(other, Index):
            taken.add((other.name or other.parts[0].column or "functional_index").lower())
        elif isinstance(other, Reference):
            taken.add((other.index_name or other.columns[0]).lower())
    if name.lower() in taken or (name[-1].isdigit() and name.lower().rpartition("_")[0] in taken):
        raise Unreadable
    return name
