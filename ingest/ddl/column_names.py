"""The columns that an ALTER TABLE renames or drops, even if the rest of it cannot be read."""

from contextlib import suppress

from ingest.ddl.reader import Reader
from ingest.ddl.session import Session, Unreadable
from ingest.ddl.tokens import tokenize

ColumnNames = list[tuple[str, str | None]]
"""Old and new, in lower case. None if it is dropped."""

_NOT_COLUMNS = (
    "INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION", "DEFAULT",
)  # fmt: skip


def changed_column_names(sql: bytes, session: Session) -> ColumnNames:
    """These verbs are reserved words, so none can be a bare name."""
    reader, found = Reader(tokenize(sql, session), session), ColumnNames()
    with suppress(Unreadable):
        while not reader.done:
            verb = reader.take("CHANGE COLUMN", "CHANGE", "RENAME COLUMN", "DROP COLUMN", "DROP")
            if not verb or (verb == "DROP" and reader.at(*_NOT_COLUMNS)):
                reader.next()
                continue
            reader.take("IF EXISTS")
            old = reader.identifier().lower()
            reader.take("TO")
            found.append((old, None if verb.startswith("DROP") else reader.identifier().lower()))
    return found
