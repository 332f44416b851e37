"""MySQL's settings, and the user's grants."""

import math
import secrets
from contextlib import closing

from binhouse.doctor.findings import Findings, Level
from binhouse.watch.surveys import binlog_retention
from changes.schema import Name
from ingest.binlog.dump import Dump
from ingest.mysql.connection import Refused, quoted
from ingest.mysql.server import Server
from ingest.shaping.listing import databases
from ingest.shaping.rules import Rules

MYSQL = "MySQL"

_SHORTEST_RETENTION, _ADVISED_RETENTION = 86_400, 7 * 86_400
_CANNOT_SEND_BINLOG = 1236
_DENIED = (1044, 1142)


class Patient(Server):
    """A server that opens whatever is wrong with it."""

    def _check(self) -> None:
        pass

    def examine(self, rules: Rules, findings: Findings) -> None:
        before = findings.count(Level.PROBLEM)
        self._examine_settings(findings)
        with findings.checking(MYSQL):
            self.check_database()
        for database in databases(self, rules):
            self._examine_locks(database, findings)
            if self._variables["log_bin"] == "ON":
                with findings.checking(MYSQL):
                    self.check_is_logged(database)
        if self._variables["log_bin"] == "ON":
            with findings.checking(MYSQL):
                self._check_dump()
        if findings.count(Level.PROBLEM) == before:
            with findings.checking(MYSQL):
                super()._check()  # So that doctor never passes what sync refuses.
                findings.ok(MYSQL, f"{self._variables['version']} at {self.address} can be read.")

    def _examine_settings(self, findings: Findings) -> None:
        variables, mariadb = self._variables, self.dialect.mariadb
        lasting = "SET GLOBAL" if mariadb else "SET PERSIST"
        if self.dialect.version < ((10, 11, 0) if mariadb else (8, 0, 0)):
            needed = "MySQL 8.0, MariaDB 10.11, or later"
            findings.problem(MYSQL, f"It is version {variables['version']}. Upgrade to {needed}.")
        if variables["log_bin"] != "ON":
            findings.problem(
                MYSQL,
                "The binlog is off. Put log_bin in its configuration, take out skip-log-bin or"
                " disable_log_bin, and restart it.",
            )
        if (found := variables["binlog_format"]) != "ROW":
            fix = f"{lasting} binlog_format = 'ROW'"
            findings.problem(MYSQL, f"binlog_format is {found}. Run: {fix}")
        if variables.get("log_replica_updates", variables.get("log_slave_updates")) != "ON":
            with findings.checking(MYSQL):
                if self._is_replica():
                    findings.problem(
                        MYSQL,
                        "It is a replica that leaves what it replicates out of its binlog. Put"
                        " log_replica_updates (MariaDB: log_slave_updates) in its configuration"
                        " and restart it.",
                    )
        if not (found := variables["binlog_row_image"]).startswith("FULL"):
            findings.warning(
                MYSQL,
                f"binlog_row_image is {found}, so each UPDATE needs a look-up, which is slower."
                f" Run: {lasting} binlog_row_image = 'FULL'",
            )
        if (seconds := binlog_retention(self.connection)) < _SHORTEST_RETENTION:
            findings.warning(
                MYSQL,
                f"It keeps its binlog for {seconds / 3600:.2g} hours, and after a longer stop every"
                " table is copied again."
                f" Run: {lasting} binlog_expire_logs_seconds = {_ADVISED_RETENTION}",
            )
        elif math.isfinite(seconds):
            findings.ok(MYSQL, f"It keeps its binlog for {seconds / 86_400:.3g} days.")

    def _examine_locks(self, database: str, findings: Findings) -> None:
        """MySQL checks the right before it looks for the table, so nothing gets locked."""
        absent = Name(database, f"binhouse_{secrets.token_hex(8)}")
        try:
            self.connection.rows(f"LOCK TABLES {quoted(absent)} READ")
        except Refused as error:
            if error.code in _DENIED:
                findings.warning(
                    MYSQL,
                    "On a busy server a copy needs a brief lock, and its table is held without one."
                    f" Run: {self.grant('SELECT, LOCK TABLES', f'{quoted(database)}.*')}",
                )

    def _check_dump(self) -> None:
        try:
            with closing(Dump(self.address, self.binlog_end())) as dump:
                dump.await_answer()
        except Refused as error:
            if error.code != _CANNOT_SEND_BINLOG:
                raise self.may_not_replicate() from None
