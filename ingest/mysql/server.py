"""What the source says about itself: its kind, its settings, and where its binlog stands."""

import re
import time
from dataclasses import replace
from functools import cached_property

import numpy as np

from changes.errors import Fatal
from changes.schema import Name
from ingest.binlog.gtids import Gtids, MariadbGtids, MysqlGtids
from ingest.binlog.position import Position
from ingest.charsets import Charsets
from ingest.ddl.session import Dialect, modern
from ingest.kernels.core import Cells
from ingest.mysql.address import Address
from ingest.mysql.connection import Connection, Refused, quoted

_VARIABLES = (
    "version", "log_bin", "binlog_format", "binlog_row_image", "binlog_row_value_options",
    "lower_case_table_names", "default_storage_engine", "log_replica_updates", "log_slave_updates",
)  # fmt: skip
_UNKNOWN_DATABASE = 1049
_SETTLE_SECONDS = 2


class Server:
    """Used by one thread. Opening it checks that the source can be mirrored at all."""

    def __init__(self, address: Address) -> None:
        self.connection = Connection(address)
        self.identity = self.connection.identity
        self.address = replace(address, identity=self.identity)
        try:
            shown = self.connection.rows(
                "SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", [_VARIABLES]
            )
            self._variables = {str(name): str(value) for name, value in shown}
            self.charsets = Charsets(self.connection.rows)
            self.dialect = self._read_dialect()
            self.database = self.dialect.folded(address.database)
            self._check()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.connection.close()

    @property
    def logs_partial_images(self) -> bool:
        full = self._variables["binlog_row_image"].startswith("FULL")
        return not full or bool(self._variables.get("binlog_row_value_options"))

    def grant(self, privileges: str, on: str = "*.*") -> str:
        user, _, host = self.connection.rows("SELECT CURRENT_USER()")[0][0].rpartition("@")
        return f"GRANT {privileges} ON {on} TO {quoted(user)}@{quoted(host)}"

    def binlog_files(self) -> dict[str, int]:
        """The size of each."""
        return {file: size for file, size, *_ in self.connection.rows("SHOW BINARY LOGS")}

    def binlog_end(self) -> Position:
        file, offset, *_ = self._binlog_status()
        return Position.of(file, offset)

    def settled_end(self) -> Position | None:
        """The end of the binlog, once SELECT sees all that comes before it.

        The binlog is written before InnoDB commits, so this waits for the commits under way.
        None if that takes long, as it may on a server without GTIDs that is never at rest.
        """
        if self.dialect.mariadb:
            return self.snapshot_position(self.connection, keep=False)
        end = self.binlog_end()
        # A transaction owns its GTID, or counts as anonymous, from its flush until its commit.
        owners, anonymous = self._committing()
        deadline = time.monotonic() + _SETTLE_SECONDS
        while owners or anonymous:
            if time.monotonic() > deadline:
                return None
            time.sleep(0.0005)
            owners_now, anonymous_now = self._committing()
            owners &= owners_now
            anonymous = anonymous and anonymous_now
            if anonymous and self.binlog_end().file != end.file:
                break  # MySQL finishes a file's commits before it begins the next file.
        return end

    def snapshot_position(self, connection: Connection, keep: bool) -> Position:
        """MariaDB only: begin a snapshot, and say where in the binlog it stands."""
        connection.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        status = {k.lower(): v for k, v in connection.rows("SHOW STATUS LIKE 'binlog_snapshot%'")}
        if not keep:
            connection.rows("COMMIT")
        return Position.of(status["binlog_snapshot_file"], int(status["binlog_snapshot_position"]))

    def has_gtids(self) -> bool:
        return self.dialect.mariadb or self.connection.rows("SELECT @@gtid_mode")[0][0] == "ON"

    def logged_gtids(self) -> Gtids | None:
        """All that the binlog had at the call, and perhaps more. None if commits take long."""
        if self.dialect.mariadb:
            return MariadbGtids(self.connection.rows("SELECT @@gtid_binlog_pos")[0][0])
        return MysqlGtids(self.executed_gtids()) if self.settled_end() else None

    def gtids_before(self, first_file: str) -> Gtids:
        """Those of the transactions that the binlog no longer has."""
        if self.dialect.mariadb:
            [(text,)] = self.connection.rows("SELECT BINLOG_GTID_POS(%s, 4)", [first_file])
            return MariadbGtids(text or "")
        return MysqlGtids(self.connection.rows("SELECT @@global.gtid_purged")[0][0])

    def executed_gtids(self) -> str:
        variable = "gtid_binlog_state" if self.dialect.mariadb else "gtid_executed"
        return str(self.connection.rows(f"SELECT @@global.{variable}")[0][0])

    def parse_gtids(self, text: str) -> Gtids:
        return MariadbGtids(text) if self.dialect.mariadb else MysqlGtids(text)

    def is_sequence(self, name: Name) -> bool:
        """MariaDB logs the advance of a sequence as a change to a table."""
        return self.dialect.mariadb and bool(
            self.connection.rows(
                "SELECT 1 FROM information_schema.tables"
                " WHERE table_schema = %s AND table_name = %s AND table_type = 'SEQUENCE'",
                name,
            )
        )

    def clock_offset(self) -> float:
        """How far our clock is ahead of the server's."""
        [(now,)] = self.connection.rows("SELECT UNIX_TIMESTAMP(NOW(6))")
        return time.time() - float(now)

    def database_collation(self) -> str | None:
        """None if the database is gone."""
        found = self.connection.rows(
            "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = %s",
            [self.database],
        )
        return modern(found[0][0]) if found else None

    def check_is_logged(self, database: str) -> None:
        try:
            _, _, only, ignored = self._binlog_status()
        except Refused:
            raise self.may_not_replicate() from None
        if database in ignored.split(",") or (only and database not in only.split(",")):
            raise Fatal(
                f"The source leaves {quoted(database)} out of its binlog."
                " Take binlog-do-db and binlog-ignore-db out of its configuration and restart it."
            )

    def check_database(self) -> None:
        database = quoted(self.database)
        try:
            # Not SHOW TABLES: on MariaDB, that tells a user without rights that there are none.
            self.connection.rows(f"USE {database}")
        except Refused as error:
            if error.code == _UNKNOWN_DATABASE:
                raise Fatal(
                    f"MySQL at {self.address} has no database {database}."
                    " Check the end of the address."
                ) from None
            raise Fatal(
                f"This user may not read {database}, if it exists."
                f" Check the name, or run: {self.grant('SELECT, LOCK TABLES', f'{database}.*')}"
            ) from None

    def _committing(self) -> tuple[set[str], bool]:
        [(owned,)] = self.connection.rows("SELECT @@global.gtid_owned")
        [(_, anonymous)] = self.connection.rows(
            "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'"
        )
        return set(re.findall(r"\d+#\d+", owned)), int(anonymous) > 0

    def _binlog_status(self) -> tuple[str, int, str, str]:
        renamed = not self.dialect.mariadb and self.dialect.version >= (8, 2, 0)
        [status] = self.connection.rows(f"SHOW {'BINARY LOG' if renamed else 'MASTER'} STATUS")
        return status[0], status[1], status[2], status[3]

    def _read_dialect(self) -> Dialect:
        rows, version = self.connection.rows, self._variables["version"]
        major, minor, patch = map(int, re.findall(r"\d+", version)[:3])
        charsets = [
            (modern(name), modern(collation), width)
            for name, _, collation, width in rows("SHOW CHARACTER SET")
        ]
        collations = rows("SELECT id, collation_name FROM information_schema.collations")
        return Dialect(
            mariadb="mariadb" in version.lower(),
            version=(major, minor, patch),
            lower_case_names=self._variables["lower_case_table_names"] != "0",
            collations={number: modern(name) for number, name in collations if number},
            default_collations={name: collation for name, collation, _ in charsets},
            charset_widths={name: width for name, _, width in charsets},
            default_engine=self._variables["default_storage_engine"].lower(),
            decode=self._decode,
            lower=self._lower,
        )

    def _lower(self, name: str) -> str:
        return name.lower() if name.isascii() else name.translate(self._lower_case_letters)

    @cached_property
    def _lower_case_letters(self) -> dict[int, int]:
        """Python knows more letters than MySQL does, and has rules for İ and a final Σ."""
        capitals = "".join(c for c in map(chr, range(0x10000)) if c.lower() != c)
        [(small,)] = self.connection.rows(
            "SELECT LOWER(CONVERT(%s USING utf8mb3) COLLATE utf8mb3_general_ci)", [capitals]
        )
        return str.maketrans(capitals, small)

    def _decode(self, text: bytes, charset: str) -> str:
        cells = Cells(
            np.frombuffer(bytearray(text), np.uint8),
            np.zeros(1, np.int32),
            np.array([len(text)], np.int32),
        )
        return self.charsets.decoder(charset)(cells).utf8.data.tobytes().decode()

    def _check(self) -> None:
        variables, dialect = self._variables, self.dialect
        if dialect.version < ((10, 11, 0) if dialect.mariadb else (8, 0, 0)):
            raise Fatal(
                f"The source is version {variables['version']}."
                " binhouse needs MySQL 8.0, MariaDB 10.11, or later."
            )
        if variables["log_bin"] != "ON":
            raise Fatal(
                "The source's binlog is off. Put log_bin in its configuration, take out"
                " skip-log-bin or disable_log_bin, and restart it."
            )
        if variables["binlog_format"] != "ROW":
            scope = "GLOBAL" if dialect.mariadb else "PERSIST"
            lasting = ", and put the same in its configuration" if dialect.mariadb else ""
            raise Fatal(
                f"binlog_format is {variables['binlog_format']}."
                f" Run: SET {scope} binlog_format = 'ROW'{lasting}"
            )
        self.check_is_logged(self.database)
        logs_updates = variables.get("log_replica_updates", variables.get("log_slave_updates"))
        if logs_updates != "ON" and self._is_replica():
            raise Fatal(
                "The source is a replica that leaves what it replicates out of its binlog."
                " Put log_replica_updates (MariaDB: log_slave_updates) in its configuration"
                " and restart it."
            )

    def _is_replica(self) -> bool:
        if self.dialect.mariadb:  # Its replica status needs a privilege of its own.
            return bool(self.connection.rows("SELECT @@global.gtid_slave_pos")[0][0])
        word = "REPLICA" if self.dialect.version >= (8, 0, 22) else "SLAVE"
        return bool(self.connection.rows(f"SHOW {word} STATUS"))

    def may_not_replicate(self) -> Fatal:
        return Fatal(
            "This user may not read the binlog."
            f" Run: {self.grant('REPLICATION SLAVE, REPLICATION CLIENT')}"
        )
