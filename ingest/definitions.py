"""Table definitions as information_schema has them now."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from changes.arrow import constant_at
from changes.errors import TableFault
from changes.schema import (
    KINDS,
    Action,
    Column,
    Constant,
    Definition,
    ForeignKey,
    Kind,
    Name,
    stored_name,
)
from ingest.columns import UNREAD_LABEL
from ingest.copy.result import Selection
from ingest.ddl.session import modern
from ingest.kernels.core import Malformed
from ingest.mysql.connection import Connection, Refused, quoted
from ingest.mysql.server import Server

_LOGGED_ENGINES = ("innodb", "myisam", "aria", "memory", "archive", "csv", "rocksdb")
_NO_SUCH_TABLE, _NO_SUCH_DATABASE = 1146, 1049
_DENIED = (1044, 1142, 1143)
_ACTIONS = {"CASCADE": Action.CASCADE, "SET NULL": Action.SET_NULL}
_LABEL = re.compile(r"'((?:[^']|'')*)'|x'([0-9a-fA-F]*)'")
_ESCAPES = {"''": "'", "\\\\": "\\", "\\0": "\0", "\\n": "\n", "\\r": "\r"}
_MARIADB_LITERAL = re.compile(r"[bx]?'.*'|-?[\d.]+(e[+-]?\d+)?", re.DOTALL)
_MOST_NAMES_LISTED = 50

Row = Sequence[Any]


@dataclass(frozen=True)
class Described:
    definition: Definition
    estimated_rows: int


Outcome = Described | TableFault | None
"""None if there is no such table."""


def describe(server: Server, names: Collection[Name]) -> dict[Name, Outcome]:
    outcomes: dict[Name, Outcome] = {}
    for database in {name.database for name in names}:
        tables = [name.table for name in names if name.database == database]
        schema = _Schema(server, database, tables)
        for name in (Name(database, table) for table in tables):
            try:
                outcomes[name] = schema.describe(name)
            except (TableFault, Malformed) as fault:
                outcomes[name] = TableFault(str(fault))
            except Refused as error:
                outcomes[name] = _refusal(server, name, error)
    return outcomes


def _refusal(server: Server, name: Name, error: Refused) -> TableFault | None:
    if error.code in (_NO_SUCH_TABLE, _NO_SUCH_DATABASE):
        return None
    if error.code in _DENIED:
        grant = server.grant("SELECT", quoted(name))
        return TableFault(f"this user may not read all of it. Run: {grant}")
    return TableFault(str(error))


class _Schema:
    """What information_schema says of some tables of one database."""

    def __init__(self, server: Server, database: str, tables: list[str]) -> None:
        self._server = server
        self._connection = server.connection
        self._database, self._wanted = database, tables
        self._tables = self._ask("table_type, engine, table_collation, table_rows", "tables")
        self._columns = self._ask(
            "column_name, data_type, column_type, is_nullable, character_maximum_length,"
            " numeric_precision, numeric_scale, datetime_precision, collation_name, extra,"
            " column_default",
            "columns",
            order="ordinal_position",
        )
        self._references = self._ask(
            "constraint_name, column_name, referenced_table_schema, referenced_table_name,"
            " referenced_column_name",
            "key_column_usage",
            order="ordinal_position",
        )
        self._rules = self._ask(
            "constraint_name, delete_rule, update_rule",
            "referential_constraints",
            schema="constraint_schema",
        )

    def describe(self, name: Name) -> Described | None:
        # information_schema leaves out what the user may not read, without a word.
        if self._tables[name.table] and self._tables[name.table][0][0] in ("VIEW", "SEQUENCE"):
            return None
        self._connection.rows(f"SELECT * FROM {quoted(name)} LIMIT 0")
        if not self._tables[name.table] or not self._columns[name.table]:
            return None  # It has only just been created, which the binlog will say.
        [(table_type, engine, collation, estimated_rows)] = self._tables[name.table]
        if table_type != "BASE TABLE":
            raise TableFault(f"a table of the type {table_type} is not supported")
        if engine.lower() not in _LOGGED_ENGINES:
            raise TableFault(f"the binlog does not say what a table of the engine {engine} holds")
        listed = self._columns[name.table]
        columns = [self._column(name, row, i) for i, row in enumerate(listed, 1)]
        columns = self._with_defaults(name, columns, listed)
        stored = {column.name.lower(): column for column in columns}
        key_index, key = self._key(name, stored)
        definition = Definition(
            columns=tuple(columns),
            key=key or tuple(column.stored for column in columns),
            key_index=key_index,
            foreign_keys=self._foreign_keys(name, stored),
            collation=modern(collation),
            engine=engine.lower(),
            columns_ever=len(columns),
        )
        return Described(definition, estimated_rows or 0)

    def _ask(
        self, fields: str, view: str, order: str = "1", schema: str = "table_schema"
    ) -> dict[str, list[Row]]:
        few = len(self._wanted) <= _MOST_NAMES_LISTED
        fold = self._server.dialect.folded
        by_table: dict[str, list[Row]] = defaultdict(list)
        for database, table, *row in self._connection.rows(
            f"SELECT {schema}, table_name, {fields} FROM information_schema.{view}"
            f" WHERE {schema} = %s {'AND table_name IN %s' * few} ORDER BY {order}",
            [self._database, self._wanted][: 1 + few],
        ):
            if fold(database) == self._database:  # MariaDB compares these names without case.
                by_table[fold(table)].append(row)
        return by_table

    def _column(self, table: Name, row: Row, number: int) -> Column:
        (
            name,
            data_type,
            full_type,
            nullable,
            length,
            digits,
            scale,
            fraction,
            collation,
            extra,
            _,
        ) = row
        kind = KINDS.get(data_type)
        if kind is None or (kind not in (Kind.ENUM, Kind.SET) and "/*" in full_type):
            raise TableFault(f"its column {name} has the type {full_type}, which is not supported")
        sized = data_type in ("char", "varchar", "binary", "varbinary")
        column = Column(
            name=name,
            stored=stored_name(name, number),
            data_type=data_type,
            nullable=nullable == "YES",
            unsigned=kind is Kind.INTEGER and "unsigned" in full_type,
            length=length if sized else digits if kind in (Kind.BIT, Kind.DECIMAL) else 0,
            scale=scale if kind is Kind.DECIMAL else fraction or 0,
            collation=modern(collation or "binary")
            if kind in (Kind.TEXT, Kind.ENUM, Kind.SET)
            else "",
            generated=bool(re.search(r"(VIRTUAL|STORED) GENERATED", extra)),
        )
        if kind in (Kind.ENUM, Kind.SET):
            return replace(column, labels=self._labels(table, column, full_type))
        return column

    def _labels(self, table: Name, column: Column, full_type: str) -> tuple[str, ...]:
        labels = []
        for i, (text, in_hex) in enumerate(_LABEL.findall(full_type)):
            label = re.sub(r"''|\\[\\0nr]", lambda escape: _ESCAPES[escape[0]], text)
            wide = self._server.dialect.charset_widths[column.charset] == 4
            if in_hex or ("?" in label and (wide or column.charset == "binary")):
                label = self._label_in_use(table, column, i) or UNREAD_LABEL + (label or in_hex)
            labels.append(label)
        return tuple(labels)

    def _label_in_use(self, table: Name, column: Column, index: int) -> str | None:
        """information_schema has `?` for a character of four bytes. Only a row spells it out."""
        name = quoted(column.name)
        number = f"CAST({name} AS UNSIGNED)"
        is_set = column.kind is Kind.SET
        found = self._connection.rows(
            f"SELECT {number}, CONVERT({name} USING utf8mb4) FROM {quoted(table)}"
            f" WHERE {f'{number} >> {index} & 1' if is_set else f'{number} = {index + 1}'} LIMIT 1"
        )
        if not found:
            return None
        [(value, text)] = found
        if text is None:
            raise TableFault(f"its column {column.name} has a label that is not text")
        return str(text.split(",")[-(value >> index).bit_count()] if is_set else text)

    def _with_defaults(self, table: Name, columns: list[Column], listed: list[Row]) -> list[Column]:
        """information_schema rounds and truncates defaults. DEFAULT() does not, but needs a row."""
        defaults, literal = {}, []
        for column, (*_, extra, default) in zip(columns, listed, strict=True):
            if column.generated or "DEFAULT_GENERATED" in extra or "auto_increment" in extra:
                continue
            if default is None or (self._server.dialect.mariadb and default == "NULL"):
                defaults[column.stored] = Constant(None) if column.nullable else None
            elif any(label[:1] == UNREAD_LABEL for label in column.labels):
                continue
            elif not self._server.dialect.mariadb or _MARIADB_LITERAL.fullmatch(default):
                literal.append(column)
        if literal:
            selection = Selection(literal, self._server.charsets)
            values = [f"DEFAULT({quoted(column.name)})" for column in literal]
            # An error midway leaves a connection unusable.
            with Connection(self._server.address) as connection:
                for row in selection.read(connection, values, f"FROM {quoted(table)} LIMIT 1"):
                    defaults |= {column.stored: constant_at(row, column, 0) for column in literal}
        return [replace(column, default=defaults.get(column.stored)) for column in columns]

    def _key(self, table: Name, columns: dict[str, Column]) -> tuple[str, tuple[str, ...]]:
        """SHOW INDEX has the order in which MySQL looks for a key to put in a minimal image."""
        indexes: dict[str, list[Column | None]] = defaultdict(list)
        for _, repeats, index, _, name, *_ in self._connection.rows(
            f"SHOW INDEX FROM {quoted(table)}"
        ):
            if not int(repeats):
                indexes[index].append(columns.get((name or "").lower()))
        for index in sorted(indexes, key=lambda index: index != "PRIMARY"):
            parts = [column.stored for column in indexes[index] if column and not column.nullable]
            if len(parts) == len(indexes[index]):
                return index, tuple(parts)
        return "", ()

    def _foreign_keys(self, table: Name, columns: dict[str, Column]) -> tuple[ForeignKey, ...]:
        fold = self._server.dialect.folded
        rules = {name: actions for name, *actions in self._rules[table.table]}
        parts = defaultdict(list)
        for name, *part in self._references[table.table]:
            if part[2] is not None:
                parts[name].append(part)
        if not parts.keys() <= rules.keys():
            rules = _rules_as_shown(self._connection, table, list(parts))
        return tuple(
            ForeignKey(
                name=name,
                columns=tuple(columns[part[0].lower()].stored for part in parts[name]),
                parent=Name(fold(parts[name][0][1]), fold(parts[name][0][2])),
                parent_columns=tuple(part[3] for part in parts[name]),
                on_delete=_ACTIONS.get(rules[name][0], Action.NOTHING),
                on_update=_ACTIONS.get(rules[name][1], Action.NOTHING),
            )
            for name in sorted(parts)
        )


def _rules_as_shown(connection: Connection, table: Name, names: list[str]) -> dict[str, list[str]]:
    """MariaDB's information_schema hides the rules from a user who may only read."""
    [(_, shown)] = connection.rows(f"SHOW CREATE TABLE {quoted(table)}")
    rules = {}
    for name in names:
        line = re.search(
            rf"^  CONSTRAINT {re.escape(quoted(name))} FOREIGN KEY .*\)(.*)$", shown, re.M
        )
        if line is None:
            raise TableFault(f"what its foreign key {name} does cannot be read")
        found = dict(re.findall(r"ON (DELETE|UPDATE) (CASCADE|SET NULL)", line[1]))
        rules[name] = [found.get("DELETE", ""), found.get("UPDATE", "")]
    return rules
