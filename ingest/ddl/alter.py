"""The definition of a table after ALTER TABLE, if no row has changed and the key is the same."""

from dataclasses import replace

from changes.schema import Definition, ForeignKey, Kind, Name
from ingest.ddl.alter_columns import alter_columns, is_strict
from ingest.ddl.clauses import Clauses, Declare
from ingest.ddl.constraints import Index
from ingest.ddl.foreign_keys import added_keys, column_of, with_keys
from ingest.ddl.session import Dialect, Mode, Session, Unreadable


def altered(old: Definition, clauses: Clauses, table: Name, session: Session) -> Definition:
    if clauses.options.engine not in ("", old.engine):
        raise Unreadable
    if clauses.algorithm not in ("instant", "inplace", "nocopy") and (
        _may_zero_dates(old, clauses, session) or _may_move_timestamps(old, session)
    ):
        raise Unreadable
    collation = clauses.options.text.resolve(old.collation, session)
    new = alter_columns(replace(old, collation=collation), clauses.columns, session)
    if not _keeps_key(old, new, clauses, session.server):
        raise Unreadable
    new = replace(new, key_index=clauses.renamed_indexes.get(old.key_index.lower(), old.key_index))
    # A name that is not known here would mean that a key was given the wrong one.
    known = {key.name.lower() for key in old.foreign_keys}
    if known and not clauses.dropped_foreign_keys <= known:
        raise Unreadable
    kept = [
        _following_columns(key, old, new, table)
        for key in old.foreign_keys
        if not _is_dropped(key, clauses, session.server)
    ]
    added = added_keys(clauses.added, table, new, old.foreign_keys, session.server)
    return with_keys(new, kept + added)


def _may_zero_dates(table: Definition, clauses: Clauses, session: Session) -> bool:
    """A server that copies rows checks every date again, and zeroes those that its mode forbids."""
    lenient = Mode.ALLOW_INVALID_DATES in session.mode and Mode.NO_ZERO_IN_DATE not in session.mode
    has_dates = any(column.kind in (Kind.DATE, Kind.DATETIME) for column in table.columns)
    if lenient or not has_dates or is_strict(table, session):
        return False
    return (
        clauses.may_copy
        or clauses.algorithm == "copy"
        or table.engine != "innodb"
        or any(column.generated for column in table.columns)
        or any(isinstance(clause, Declare) and clause.old for clause in clauses.columns)
        or any(not isinstance(added, Index) for added in clauses.added)
    )


def _may_move_timestamps(table: Definition, session: Session) -> bool:
    """MySQL copies a TIMESTAMP as local time, which is ambiguous when the clocks go back."""
    if not session.used_time_zone or all(c.kind is not Kind.TIMESTAMP for c in table.columns):
        return False
    # A generated column is computed again, and may show a TIMESTAMP in the session's zone.
    generated = any(column.generated for column in table.columns)
    return generated or (session.utc_offset is None and not session.server.mariadb)


def _keeps_key(old: Definition, new: Definition, clauses: Clauses, server: Dialect) -> bool:
    """A Definition has only the index that is the key, so the others may be of any shape."""
    added = [index for index in clauses.added if isinstance(index, Index) and index.unique]
    if any(index.primary for index in added) or not set(old.key) <= set(new.by_stored):
        return False
    if old.key_index.lower() in clauses.dropped_indexes | clauses.dropped_constraints:
        return False
    if old.key_index == "PRIMARY":
        return True
    # Another unique index gets ahead only of none, or of one that has a prefix.
    strings = [name for name in old.key if old.by_stored[name].kind in (Kind.TEXT, Kind.BYTES)]
    if not old.keyless and not strings:
        return True
    # In MariaDB, a longer column can turn a unique index into one on hashes.
    if server.mariadb and not old.keyless:
        before, after = ([t.by_stored[name].length for name in strings] for t in (old, new))
        if before != after:
            return False
    dropped = [column for column in old.columns if column.stored not in new.by_stored]
    # An index that loses a nullable column, or a prefix, can move up.
    if any(column.nullable or not old.keyless for column in dropped):
        return False
    return all(
        any(not part.column or column_of(new, part.column).nullable for part in index.parts)
        for index in added
    )


def _is_dropped(key: ForeignKey, clauses: Clauses, server: Dialect) -> bool:
    name = key.name.lower()
    if name in clauses.dropped_constraints and server.mariadb:
        raise Unreadable  # A check may have the same name, and would be dropped instead.
    return name in clauses.dropped_foreign_keys | clauses.dropped_constraints


def _following_columns(
    key: ForeignKey, old: Definition, new: Definition, table: Name
) -> ForeignKey:
    parents = [column_of(old, name).stored for name in key.parent_columns if key.parent == table]
    if not {*key.columns, *parents} <= set(new.by_stored):
        raise Unreadable
    if not parents:
        return key
    return replace(key, parent_columns=tuple(new.by_stored[stored].name for stored in parents))
