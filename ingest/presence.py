"""The ABSENT column of a batch, as a matrix of rows by columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from changes.messages import ABSENT
from ingest.kernels.core import Bytes


def presences(rows: pa.Table, columns: int) -> Bytes:
    if ABSENT not in rows.column_names or not len(rows):
        return np.broadcast_to(np.uint8(0), (len(rows), columns))
    matrix = np.zeros((len(rows), columns), np.uint8)
    partial = pc.binary_length(rows[ABSENT]).to_numpy() > 0
    listed = b"".join(rows[ABSENT].filter(partial).to_pylist())
    matrix[partial] = np.frombuffer(listed, np.uint8).reshape(-1, columns)
    return matrix


def with_presences(rows: pa.Table, matrix: Bytes) -> pa.Table:
    """`rows` has no such column yet, and gets one only if some image is partial."""
    partial = matrix.any(axis=1)
    if not partial.any():
        return rows
    offsets = np.concatenate([[0], partial.cumsum() * matrix.shape[1]])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(matrix[partial].tobytes())]
    return rows.append_column(ABSENT, pa.Array.from_buffers(pa.large_binary(), len(rows), buffers))
