"""Whole transactions on a server, by the same tests as in a folder."""

import pytest

from changes.errors import Fatal
from tests import test_whole_transactions as in_a_folder
from tests.support.bank import TOTAL, open_bank, read_totals, transfers
from tests.support.clickhouse_servers import Front, any_server
from tests.support.databases import fresh_database
from tests.support.service import Sync

pytestmark = pytest.mark.long


@pytest.fixture(scope="class")
def busy_bank(mysql):
    with fresh_database(mysql) as database, any_server(Front()) as server:
        open_bank(mysql, database)
        with Sync(mysql.url(database), server.url()) as sync:
            sync.wait_until_equal(mysql, database)
            with transfers(mysql, database):
                yield database, sync
            sync.wait_until_equal(mysql, database)


class TestWhileSyncWrites(in_a_folder.TestWhileSyncWrites):
    @pytest.mark.parametrize(
        "setting",
        [
            "do_not_merge_across_partitions_select_final = 1",
            "optimize_move_to_prewhere_if_final = 1",
            "enable_vertical_final = 0",
            "enable_analyzer = 0",
        ],
    )
    @pytest.mark.parametrize("readonly", [0, 1])
    def test_a_readers_settings_never_change_the_answer(self, busy_bank, setting, readonly):
        """Over HTTP a request has one statement, so the settings go at its end."""
        database, sync = busy_bank
        suffix = f" SETTINGS {setting}, readonly = {readonly}"
        try:
            totals = in_a_folder.across_commits(
                sync, 4, lambda: read_totals(sync.query, database, suffix)
            )
        except Fatal as error:
            assert "analyzer" in setting or (readonly and "needs the settings" in str(error))
        else:
            assert set(totals) == {TOTAL}
