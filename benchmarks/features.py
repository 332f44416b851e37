"""binhouse with one feature in use. Each is checked for what that feature is to do."""

import hmac
from abc import abstractmethod
from functools import cached_property
from pathlib import Path

from benchmarks.checks import expect, expect_same_rows
from benchmarks.ours import Direct
from benchmarks.processes import BINHOUSE, Cost, run
from tests.support.clickhouse_servers import Front

_MASK_KEY = "a key for the benchmarks only"
_FILTER = "customer_id < 50000 AND status <> 'new'"


class OverTls(Direct):
    ssl_mode = "REQUIRED"


class OverHttp(Direct):
    @cached_property
    def target(self) -> str:
        return str(self.servers.enter_context(Front()).url())


class Masked(Direct):
    config = 'mask_key_file = "mask.key"\n[tables.orders]\nmask_columns = ["email"]'

    def join(self) -> None:
        (self.folder / "mask.key").write_text(_MASK_KEY)
        super().join()

    def check(self, changes: int) -> None:
        some = f"SELECT email FROM {self.source.database}.orders ORDER BY id DESC LIMIT 1000"
        emails = (email.encode() for (email,) in self.source.rows(some))
        masks = [hmac.new(_MASK_KEY.encode(), email, "sha256").hexdigest() for email in emails]
        with self.reading() as query:
            expect_same_rows(self.source, "orders", query, without=["email"])
            expect("the last masks", query(some).split(), masks)


class Filtered(Direct):
    config = f'[tables.orders]\nwhere = "{_FILTER}"'

    def check(self, changes: int) -> None:
        with self.reading() as query:
            expect_same_rows(self.source, "orders", query, where=_FILTER)


class WithHistory(Direct):
    config = "[tables.orders]\nhistory_days = 7"

    def check(self, changes: int) -> None:
        super().check(changes)
        # An update is there twice, as the old row and the new.
        once_each = "_sign = 1 OR _operation = 'delete'"
        log = f"binhouse_history.`{self.source.database}.orders`"
        with self.reading() as query:
            found = int(query(f"SELECT count() FROM {log} WHERE {once_each}"))
        expect("the number of changes in the history", found, changes)


class WithRollup(Direct):
    config = """
        [tables.orders.rollups.daily]
        group_by = ["due", "status"]
        values = ["count() AS orders", "sum(amount) AS total"]
    """

    def check(self, changes: int) -> None:
        super().check(changes)
        grouped = self.source.rows(
            "SELECT due, status, count(*), floor(sum(amount) * 100) FROM orders GROUP BY 1, 2"
        )
        rollup = f"binhouse_rollups.`{self.source.database}.orders.daily`"
        with self.reading() as query:
            found = query(f"SELECT due, status, orders, toInt64(total * 100) FROM {rollup}")
        wanted = ["\t".join(map(str, row)) for row in grouped]
        expect("the rollup", sorted(found.splitlines()), sorted(wanted))


class _AfterSync(Direct):
    """Times a command on a store that has just caught up."""

    @abstractmethod
    def arguments(self) -> list[str]: ...

    def warm_up(self) -> None:
        self.start_up = self._command_cost()
        self.figures["start_up_seconds"] = self.start_up.seconds

    def race(self) -> Cost:
        self.figures["count"] = self.source.rows("SELECT count(*) FROM orders")[0][0]
        return self._command_cost().without(self.start_up)

    def _command_cost(self) -> Cost:
        self.catch_up()
        self.source.settle()
        return run([*BINHOUSE, *self.arguments()], Path.cwd())


class Verifying(_AfterSync):
    def arguments(self) -> list[str]:
        return ["verify", self.source.url(), self.target]


class Purging(_AfterSync):
    def warm_up(self) -> None:
        """Nothing is subtracted: even the least purge waits for ClickHouse to remove files."""

    def arguments(self) -> list[str]:
        return ["purge", self.target]

    def check(self, changes: int) -> None:
        super().check(changes)
        with self.reading() as query:
            kept = query(f"SELECT count() FROM binhouse_versions.`{self.source.database}.orders`")
        expect("the number of stored versions", int(kept), self.figures["count"])
