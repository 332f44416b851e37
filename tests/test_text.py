import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.kernels.core import Malformed
from ingest.kernels.text import gather
from tests.support.cells import cells_of, values_of


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.none() | st.binary(max_size=80)), st.integers(0, 50))
def test_pads_all_but_null(values, pad_to):
    expected = [b"" if value is None else value.ljust(pad_to, b"\0") for value in values]
    assert values_of(gather(cells_of(values), pad_to=pad_to)) == expected


def test_skips_a_header():
    cells = cells_of([b"SRIDpoint", None, b"", b"SRID", b"SRID" + b"x" * 40])
    assert values_of(gather(cells, skip=4)) == [b"point", b"", b"", b"", b"x" * 40]


def test_refuses_a_cell_shorter_than_its_header():
    with pytest.raises(Malformed):
        gather(cells_of([b"SRI"]), skip=4)
