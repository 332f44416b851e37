"""Reads the clauses of ALTER TABLE. A clause that is not known here may change rows."""

from dataclasses import dataclass, field

from ingest.ddl.columns import Declaration, read_column
from ingest.ddl.constraints import CONSTRAINT_STARTS, Constraint, read_constraint
from ingest.ddl.literals import Literal, read_literal
from ingest.ddl.options import Options
from ingest.ddl.reader import Reader
from ingest.ddl.session import Unreadable

FIRST = ""
"""As the name of the column to come after."""


@dataclass(frozen=True)
class Declare:
    """ADD, MODIFY or CHANGE."""

    old: str | None
    new: Declaration
    after: str | None
    optional: bool
    """IF EXISTS or IF NOT EXISTS."""


@dataclass(frozen=True)
class DropColumn:
    old: str
    optional: bool


@dataclass(frozen=True)
class RenameColumn:
    old: str
    new: str
    optional: bool


@dataclass(frozen=True)
class SetDefault:
    old: str
    default: Literal | None
    optional: bool


ColumnClause = Declare | DropColumn | RenameColumn | SetDefault


@dataclass
class Clauses:
    """Names of what is dropped or renamed are in lower case."""

    columns: list[ColumnClause] = field(default_factory=list)
    added: list[Constraint] = field(default_factory=list)
    dropped_indexes: set[str] = field(default_factory=set)
    dropped_foreign_keys: set[str] = field(default_factory=set)
    dropped_constraints: set[str] = field(default_factory=set)
    renamed_indexes: dict[str, str] = field(default_factory=dict)
    options: Options = field(default_factory=Options)
    algorithm: str = "default"
    may_copy: bool = False
    """Whether a clause other than those above can make the server copy the rows."""


def read_clauses(reader: Reader, database: str) -> Clauses:
    clauses = Clauses()
    items = reader.items()
    for item in items:
        # Alone, as in a dump, these two do nothing to an InnoDB table.
        clauses.may_copy |= len(items) > 1 and bool(item.at("DISABLE KEYS", "ENABLE KEYS"))
        match item.take("ADD", "DROP", "MODIFY", "CHANGE", "RENAME", "ALTER"):
            case "ADD":
                _add(item, clauses, database)
            case "DROP":
                _drop(item, clauses)
            case "MODIFY" | "CHANGE" as verb:
                item.take("COLUMN")
                optional = bool(item.take("IF EXISTS"))
                old = item.identifier() if verb == "CHANGE" else item.peek().text
                _declare(item, clauses, database, old, optional)
            case "RENAME":
                _rename(item, clauses)
            case "ALTER":
                _alter(item, clauses)
            case _:
                _other(item, clauses)
        item.end()
    return clauses


def _add(reader: Reader, clauses: Clauses, database: str) -> None:
    reader.take("COLUMN")
    optional = bool(reader.take("IF NOT EXISTS"))
    for item in reader.group().items() if reader.at("(") else [reader]:
        if item.at("PARTITION"):
            raise Unreadable
        if item.at(*CONSTRAINT_STARTS):
            clauses.added.append(read_constraint(item, database))
        else:
            _declare(item, clauses, database, None, optional)
        item.end()


def _declare(
    reader: Reader, clauses: Clauses, database: str, old: str | None, optional: bool
) -> None:
    new = read_column(reader, database)
    if optional and new.constraints:
        raise Unreadable
    place = reader.take("FIRST", "AFTER")
    after = reader.identifier() if place == "AFTER" else FIRST if place else None
    clauses.columns.append(Declare(old, new, after, optional))
    clauses.added += new.constraints


def _drop(reader: Reader, clauses: Clauses) -> None:
    if reader.at("PRIMARY", "PARTITION"):
        raise Unreadable
    what = reader.take("INDEX", "KEY", "FOREIGN KEY", "CONSTRAINT", "CHECK", "COLUMN")
    optional = bool(reader.take("IF EXISTS"))
    name = reader.identifier().lower()
    match what:
        case "INDEX" | "KEY":
            clauses.dropped_indexes.add(name)
        case "FOREIGN KEY":
            clauses.dropped_foreign_keys.add(name)
        case "CONSTRAINT":
            clauses.dropped_constraints.add(name)
        case "COLUMN" | "":
            clauses.columns.append(DropColumn(name, optional))
            reader.take("RESTRICT", "CASCADE")


def _rename(reader: Reader, clauses: Clauses) -> None:
    what = reader.take("COLUMN", "INDEX", "KEY")
    if not what:
        reader.take("TO", "AS", "=")
        reader.table()
        return
    optional = bool(reader.take("IF EXISTS"))
    old = reader.identifier().lower()
    reader.expect("TO")
    if what == "COLUMN":
        clauses.columns.append(RenameColumn(old, reader.identifier(), optional))
    else:
        clauses.renamed_indexes[old] = reader.identifier()


def _alter(reader: Reader, clauses: Clauses) -> None:
    what = reader.take("INDEX", "KEY", "CHECK", "CONSTRAINT", "COLUMN")
    optional = bool(reader.take("IF EXISTS"))
    name = reader.identifier()
    if what in ("INDEX", "KEY"):
        reader.expect("VISIBLE", "INVISIBLE", "IGNORED", "NOT IGNORED")
    elif what in ("CHECK", "CONSTRAINT"):
        clauses.may_copy |= reader.expect("ENFORCED", "NOT ENFORCED") == "ENFORCED"
    elif reader.take("SET DEFAULT"):
        clauses.columns.append(SetDefault(name, read_literal(reader), optional))
    elif reader.take("DROP DEFAULT"):
        clauses.columns.append(SetDefault(name, None, optional))
    else:
        reader.expect("SET VISIBLE", "SET INVISIBLE")


def _other(reader: Reader, clauses: Clauses) -> None:
    if reader.take("ALGORITHM"):
        clauses.algorithm = reader.setting()
    elif reader.take("LOCK"):
        reader.setting()
    elif not reader.take("DISABLE KEYS", "ENABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION"):
        clauses.may_copy |= not reader.at("COMMENT", "AUTO_INCREMENT")
        while not reader.done and not reader.take("FORCE"):
            clauses.options.read(reader)
