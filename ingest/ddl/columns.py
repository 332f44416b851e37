"""Reads the declaration of a column, and works out its nullability and its default."""

import re
from dataclasses import dataclass, field, replace

from changes.schema import Column, Constant, Kind
from ingest.ddl.charsets import WIDE
from ingest.ddl.constants import from_literal, implicit
from ingest.ddl.constraints import Check, Constraint, Index, Part, read_reference, skip_check
from ingest.ddl.data_types import DataType, read_type, typed
from ingest.ddl.literals import Literal, Now, Null, Text, read_literal
from ingest.ddl.reader import Reader
from ingest.ddl.session import Session, Unreadable

_PLAIN = re.compile(rb"[\w ,.:{}\[\]-]*")
_IGNORED = ("VISIBLE", "INVISIBLE", "NOT SECONDARY", "VIRTUAL", "STORED", "PERSISTENT")
_IGNORED_WITH_VALUE = (
    "COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "REF_SYSTEM_ID", "ENGINE_ATTRIBUTE",
    "SECONDARY_ENGINE_ATTRIBUTE",
)  # fmt: skip


@dataclass
class Declaration:
    name: str
    data_type: DataType
    printed: bool
    nullable: bool | None = None
    default: Literal | None = None
    auto_increment: bool = False
    generated: bool = False
    constraints: list[Constraint] = field(default_factory=list)

    def column(self, stored: str, collation: str, primary: bool, session: Session) -> Column:
        """`collation` is the table's; `primary` says whether the primary key has the column."""
        blank = Column(self.name, stored, "", not primary and self._nullable(session))
        column = typed(replace(blank, generated=self.generated), self.data_type, collation, session)
        varies = isinstance(self.default, Now)
        return column if varies else replace(column, default=self.value(column, session))

    def value(self, column: Column, session: Session) -> Constant | None:
        """What the column gets, at the time of the statement, in a row that gives it no value."""
        if self.auto_increment or self.generated:
            return None
        if self.default is None:
            # Under the old rules the first TIMESTAMP of a table defaults to the current time.
            old_rules = (
                column.kind is Kind.TIMESTAMP and not session.explicit_defaults_for_timestamp
            )
            return None if old_rules and not column.nullable else implicit(column)
        constant = default_for(column, self.default, self.data_type.rounds, session)
        # The server prints a FLOAT with six digits.
        lost_digits = self.printed and column.kind is Kind.FLOAT and constant and constant.value
        return None if lost_digits else constant

    def _nullable(self, session: Session) -> bool:
        if self.nullable is not None:
            return self.nullable
        if self.data_type.name != "timestamp":
            return True
        explicit = session.explicit_defaults_for_timestamp
        if explicit is None or (self.generated and not explicit):
            raise Unreadable
        return explicit


def default_for(
    column: Column, literal: Literal, rounded: bool, session: Session
) -> Constant | None:
    """`rounded` says that the column may round a fraction to some number of digits."""
    if column.data_type.endswith(("text", "blob")) and not isinstance(literal, Null):
        # Outside strict mode, MySQL accepts '' here and then ignores it. MariaDB keeps the text
        # of an expression, and does not read back all that it prints.
        if not (session.server.mariadb and isinstance(literal, Text)):
            return None
        if literal.via in WIDE or not _PLAIN.fullmatch(literal.data):
            return None
    constant = from_literal(column, literal, session)
    if rounded and constant and isinstance(constant.value, float):
        # A small whole number, unless the narrowing to FLOAT is what made it whole.
        double = from_literal(replace(column, data_type="double"), literal, session)
        return constant if double == constant and constant.value.is_integer() else None
    return constant


def read_column(reader: Reader, database: str) -> Declaration:
    """Stops at the end, or before FIRST or AFTER."""
    name = reader.identifier()
    serial = reader.at("SERIAL")
    found = Declaration(name, read_type(reader), reader.printed)
    if serial:
        _make_serial(found)
    while not reader.done and not reader.at("FIRST", "AFTER"):
        if not _read_constraint(reader, found, database):
            _read_attribute(reader, found)
    return found


def _read_attribute(reader: Reader, found: Declaration) -> None:
    if phrase := reader.take("NULL", "NOT NULL"):
        _set_nullable(found, phrase == "NULL")
    elif reader.take("DEFAULT"):
        if found.default is not None:
            raise Unreadable
        found.default = read_literal(reader)
    elif reader.take("ON UPDATE"):
        read_literal(reader)
    elif reader.take("AUTO_INCREMENT"):
        found.auto_increment = True
        _set_nullable(found, False)
    elif reader.take("SERIAL DEFAULT VALUE"):
        _make_serial(found)
    elif reader.take("COLLATE"):
        text = replace(found.data_type.text, collation=reader.setting())
        found.data_type = replace(found.data_type, text=text)
    elif reader.take("GENERATED ALWAYS AS", "AS"):
        reader.group()
        found.generated = True
    elif reader.take(*_IGNORED_WITH_VALUE):
        reader.take("=")
        reader.next()
    else:
        reader.expect(*_IGNORED)


def _read_constraint(reader: Reader, found: Declaration, database: str) -> bool:
    server, parts = reader.session.server, (Part(found.name),)
    symbol = ""
    if reader.take("CONSTRAINT") and not reader.at("CHECK", "REFERENCES"):
        symbol = reader.identifier()
    if reader.take("CHECK"):
        skip_check(reader)
        found.constraints.append(Check())
    elif reader.take("PRIMARY KEY", "KEY"):
        found.constraints.append(Index("", parts, unique=True, primary=True))
    elif reader.take("UNIQUE KEY", "UNIQUE"):
        found.constraints.append(Index("", parts, unique=True))
    elif reader.take("REFERENCES"):
        reference = read_reference(reader, database, (found.name,), symbol, symbol)
        # Older servers accept this form and ignore it.
        if server.version >= ((10, 5) if server.mariadb else (9, 0)):
            found.constraints.append(reference)
    else:
        return False
    return True


def _make_serial(found: Declaration) -> None:
    found.auto_increment = True
    found.constraints.append(Index("", (Part(found.name),), unique=True))
    _set_nullable(found, False)


def _set_nullable(found: Declaration, nullable: bool) -> None:
    if found.nullable not in (None, nullable):
        raise Unreadable
    found.nullable = nullable
