"""Applies the column clauses of ALTER TABLE as `mysql_prepare_alter_table` does.

The clauses do not run one after another: each names a column as the table had it before the
statement, and AFTER names one as the table will have it.
"""

from collections import Counter
from dataclasses import replace

from changes.schema import Column, Definition, Kind, stored_name
from ingest.ddl.clauses import FIRST, ColumnClause, Declare, DropColumn, RenameColumn, SetDefault
from ingest.ddl.columns import Declaration, default_for
from ingest.ddl.constants import implicit, rescaled
from ingest.ddl.foreign_keys import column_of
from ingest.ddl.literals import Now
from ingest.ddl.session import Mode, Session, Unreadable
from ingest.ddl.widening import keeps_values

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE)


def alter_columns(table: Definition, clauses: list[ColumnClause], session: Session) -> Definition:
    """`table` already has the default collation that the statement gives it."""
    clauses = _effective(table, clauses)
    changed = {column_of(table, c.old).stored: c for c in clauses if c.old is not None}
    kept = {
        old.stored: _changed(old, changed.get(old.stored), table, session)
        for old in table.columns
        if not isinstance(changed.get(old.stored), DropColumn)
    }
    columns, ever = list(kept.values()), table.columns_ever
    for clause in clauses:
        if not isinstance(clause, Declare):
            continue
        if clause.old is None:
            ever += 1
            _place(columns, _added(clause.new, ever, table, session), clause.after)
        elif clause.after is not None:
            column = kept[column_of(table, clause.old).stored]
            columns.remove(column)
            _place(columns, column, clause.after)
    _check_names(table, columns)
    return replace(table, columns=_after_promotion(columns, session), columns_ever=ever)


def is_strict(table: Definition, session: Session) -> bool:
    """Whether the statement would have failed rather than adjust a value."""
    if table.engine == "innodb" and Mode.STRICT_TRANS_TABLES in session.mode:
        return True
    return Mode.STRICT_ALL_TABLES in session.mode


def _effective(table: Definition, clauses: list[ColumnClause]) -> list[ColumnClause]:
    """Without those that MariaDB's IF EXISTS and IF NOT EXISTS skip."""
    named = Counter(clause.old.lower() for clause in clauses if clause.old is not None)
    if max(named.values(), default=0) > 1:
        raise Unreadable
    declared = {c.new.name.lower() for c in clauses if isinstance(c, Declare) and c.old is None}
    effective = []
    for clause in clauses:
        if isinstance(clause, Declare) and clause.old is None:
            skipped = clause.optional and table.named(clause.new.name) is not None
            entangled = clause.new.name.lower() in named
        else:
            name = (clause.old or "").lower()
            skipped, entangled = clause.optional and not table.named(name), name in declared
        if skipped and entangled:
            raise Unreadable
        if not skipped:
            effective.append(clause)
    return effective


def _changed(
    old: Column, clause: ColumnClause | None, table: Definition, session: Session
) -> Column:
    match clause:
        case RenameColumn():
            return replace(old, name=clause.new)
        case SetDefault():
            return _with_default(old, clause, session)
        case Declare():
            return _redeclared(old, clause.new, table, session)
    return old


def _with_default(old: Column, clause: SetDefault, session: Session) -> Column:
    # An unknown default may be AUTO_INCREMENT or the current time, which can outlast this clause.
    if old.default is None and (old.kind in _NUMBERS or old.generated or clause.default is None):
        return old
    if clause.default is None:
        # A definition from information_schema may have a stand-in for its first label.
        return replace(old, default=None if old.labels and not old.nullable else implicit(old))
    if isinstance(clause.default, Now):
        return replace(old, default=None)
    return replace(old, default=default_for(old, clause.default, True, session))


def _redeclared(old: Column, found: Declaration, table: Definition, session: Session) -> Column:
    in_key = old.stored in table.key
    primary = in_key and table.key_index == "PRIMARY"
    new = found.column(old.stored, table.collation, primary, session)
    if old.generated or new.generated or not keeps_values(old, new, session):
        raise Unreadable
    if in_key and (old.arrow_type, old.scale, old.nullable) != (
        new.arrow_type,
        new.scale,
        new.nullable,
    ):
        raise Unreadable
    # A Column does not record these three, so each may be new: then zeros and NULLs are numbered,
    # fractions rounded and negative numbers made zero.
    numbers = found.auto_increment and Mode.NO_AUTO_VALUE_ON_ZERO not in session.mode
    clamps = found.data_type.unsigned and new.kind is not Kind.INTEGER
    if numbers or found.data_type.rounds or (clamps and not is_strict(table, session)):
        raise Unreadable
    # An expression can see more of a type than its values: its width, collation or ZEROFILL.
    if any(column.generated for column in table.columns):
        same = replace(new, name=old.name, default=old.default, backfill=old.backfill) == old
        if not same or old.kind in _NUMBERS:
            raise Unreadable
    return replace(new, backfill=old.backfill and rescaled(old.backfill, new))


def _added(found: Declaration, number: int, table: Definition, session: Session) -> Column:
    column = found.column(stored_name(found.name, number), table.collation, False, session)
    backfill = found.value(column, session)
    if backfill is None:
        raise Unreadable
    return replace(column, backfill=backfill)


def _place(columns: list[Column], column: Column, after: str | None) -> None:
    names = [FIRST, *(other.name.lower() for other in columns)]
    if after is not None and names.count(after.lower()) != 1:
        raise Unreadable
    columns.insert(len(columns) if after is None else names.index(after.lower()), column)


def _check_names(old: Definition, columns: list[Column]) -> None:
    stored = {column.name.lower(): column.stored for column in columns}
    if len(stored) != len(columns):
        raise Unreadable
    # An expression finds its columns by name, so it would read the one that took a name over.
    taken_over = any(stored.get(c.name.lower(), c.stored) != c.stored for c in old.columns)
    if taken_over and any(column.generated for column in columns):
        raise Unreadable
    # `sql_generate_invisible_primary_key`, which is not logged, keeps its column in front.
    first = old.columns[0]
    if first.name.lower() == "my_row_id" and columns[0].stored != first.stored:
        raise Unreadable


def _after_promotion(columns: list[Column], session: Session) -> tuple[Column, ...]:
    """Under the old rules, any ALTER gives a first TIMESTAMP with no DEFAULT the current time."""
    first = next((column for column in columns if column.kind is Kind.TIMESTAMP), None)
    if session.explicit_defaults_for_timestamp or not first or first.nullable:
        return tuple(columns)
    zero = implicit(first)
    return tuple(
        replace(c, default=None) if c is first and c.default == zero else c for c in columns
    )
