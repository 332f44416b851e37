"""Rows are left out of a staged insert only if a later one has the same key."""

import pyarrow as pa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from storage.superseded import without_superseded

SCHEMA = pa.schema({"a": pa.int64(), "b": pa.large_binary(), "_version": pa.uint64()})
ROW = st.fixed_dictionaries(
    {
        "a": st.sampled_from([None, 0, -1, 2**63 - 1]),
        "b": st.sampled_from([None, b"", b"a", b"a ", b"A"]),
        "_version": st.sampled_from([0, 1, 2, 2**53, 2**53 + 1, 2**64 - 1]),
    }
)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.lists(ROW), min_size=1), st.sampled_from([["a"], ["b"], ["a", "b"]]))
def test_the_highest_version_of_each_key_stays(chunks, key):
    rows = pa.concat_tables(pa.Table.from_pylist(chunk, SCHEMA) for chunk in chunks)
    every = rows.to_pylist()

    def is_replaced(row):
        same = (other for other in every if all(other[name] == row[name] for name in key))
        return any(other["_version"] > row["_version"] for other in same)

    assert without_superseded(rows, key).to_pylist() == [r for r in every if not is_replaced(r)]
