"""Messages as bytes: rows as Arrow IPC streams, catalogs and commits as msgpack."""

import pyarrow as pa

from changes.catalog import Catalog
from changes.kafka.envelope import unreadable
from changes.kafka.records import Kind, Record
from changes.messages import Commit, Copied, Rows
from changes.plain import pack_catalog, pack_commit, unpack_catalog, unpack_commit

Carried = Catalog | Rows | Copied | Commit

_STORED = b"stored"


def encode(message: Carried) -> tuple[Kind, memoryview]:
    match message:
        case Catalog():
            return Kind.CATALOG, memoryview(pack_catalog(message))
        case Rows():
            return Kind.ROWS, _pack_tables(message.tables)
        case Copied():
            return Kind.COPIED, _pack_tables({message.stored: message.rows})
        case Commit():
            return Kind.COMMIT, memoryview(pack_commit(message))


def decode(last: Record, payload: pa.Buffer) -> Carried:
    try:
        match last.piece.kind:
            case Kind.CATALOG | Kind.REMINDER:
                return unpack_catalog(payload.to_pybytes())
            case Kind.ROWS:
                return Rows(_unpack_tables(payload))
            case Kind.COPIED:
                [(stored, rows)] = _unpack_tables(payload).items()
                return Copied(stored, rows)
            case _:
                return unpack_commit(payload.to_pybytes())
    except (AttributeError, KeyError, OSError, TypeError, ValueError, pa.ArrowException) as error:
        raise unreadable(last.offset) from error


def _pack_tables(tables: dict[str, pa.Table]) -> memoryview:
    named = [rows.replace_schema_metadata({_STORED: stored}) for stored, rows in tables.items()]
    # Measured first, as a buffer that grows would take up to three times a huge row's size.
    measure = pa.MockOutputStream()
    _write(named, measure)
    payload = pa.allocate_buffer(measure.size())
    _write(named, pa.FixedSizeBufferWriter(payload))
    return memoryview(payload)


def _write(tables: list[pa.Table], sink: pa.NativeFile) -> None:
    for rows in tables:
        with pa.ipc.new_stream(sink, rows.schema) as stream:
            stream.write_table(rows)


def _unpack_tables(payload: pa.Buffer) -> dict[str, pa.Table]:
    tables = {}
    source = pa.BufferReader(payload)
    while source.tell() < payload.size:
        rows = pa.ipc.open_stream(source).read_all()
        rows.validate(full=True)
        tables[rows.schema.metadata[_STORED].decode()] = rows.replace_schema_metadata(None)
    return tables
