"""Whether a column can be declared anew without a change to any value that it may hold."""

from changes.schema import Column, Kind
from ingest.ddl.charsets import width
from ingest.ddl.constants import integer_range, labels_differ
from ingest.ddl.data_types import LARGE_BYTES
from ingest.ddl.session import Mode, Session


def keeps_values(old: Column, new: Column, session: Session) -> bool:
    if old.kind is not new.kind or old.charset != new.charset or old.exact != new.exact:
        return False
    if old.nullable and not new.nullable:
        return False
    match old.kind:
        case Kind.INTEGER | Kind.BIT:
            before, after = integer_range(old), integer_range(new)
            return after.start <= before.start and before.stop <= after.stop
        case Kind.DECIMAL:
            return old.scale <= new.scale and old.length - old.scale <= new.length - new.scale
        case Kind.DATETIME | Kind.TIMESTAMP | Kind.TIME:
            return old.scale <= new.scale
        case Kind.TEXT | Kind.BYTES:
            return _keeps_strings(old, new, session)
        case Kind.ENUM | Kind.SET:
            # Rows that are copied find their labels again by comparing text.
            return (
                old.collation == new.collation
                and new.labels[: len(old.labels)] == old.labels
                and labels_differ(new)
                and not (old.kind is Kind.SET and "" in old.labels)
            )
        case Kind.VECTOR:
            return False  # A Column does not record the number of dimensions.
    return old.data_type == new.data_type


def _keeps_strings(old: Column, new: Column, session: Session) -> bool:
    if "binary" in (old.data_type, new.data_type):
        return (old.data_type, old.length) == (new.data_type, new.length)  # It is padded.
    if new.data_type == "char":
        return old.data_type == "char" and old.length <= new.length  # It loses trailing spaces.
    if old.data_type == "char" and Mode.PAD_CHAR_TO_FULL_LENGTH in session.mode:
        return False
    if _capacity(new) is None:
        return _capacity(old) is None and old.length <= new.length
    character_bytes = width(old.charset, session.server) if old.collation else 1
    return (_capacity(old) or old.length * character_bytes) <= (_capacity(new) or 0)


def _capacity(column: Column) -> int | None:
    """In bytes, of a TEXT or BLOB."""
    return LARGE_BYTES.get(column.data_type.removesuffix("text").removesuffix("blob"))
