"""The SQL scenarios in tests/scenarios. A new case is a new file there.

The part above a line `-- stream` runs before the initial copy, and the rest after it.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.databases import rows_fetched

_DDL = re.compile(rb"^\s*(alter|create|drop|rename|truncate)\s", re.IGNORECASE | re.MULTILINE)


class Scenario(NamedTuple):
    name: str
    before_copy: bytes
    after_copy: bytes

    @property
    def must_stream(self):
        """Whether copying again, which gives right values whatever the decoder does, is a fault."""
        if self.name == "txn-xa-across-copy":  # Its rows were logged before the stream began.
            return False
        return self.name.split("-")[0] in ("values", "keys", "txn") and not _DDL.search(
            self.after_copy
        )


SCENARIOS = [
    Scenario(path.stem, *path.read_bytes().split(b"\n-- stream\n"))
    for path in sorted(Path(__file__).parents[1].glob("scenarios/*.sql"))
]
assert SCENARIOS

every_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda s: s.name)


def play(scenario, server, database, catch_up):
    """Run both parts, calling `catch_up` after each. The caller then compares."""
    server.run(scenario.before_copy, database)
    catch_up()
    server.run(scenario.after_copy, database)
    fetched = rows_fetched(server, database)
    catch_up()
    if scenario.must_stream:
        assert rows_fetched(server, database) == fetched, "the changes did not come from the binlog"
