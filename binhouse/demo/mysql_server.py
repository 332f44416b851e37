"""A real MySQL server on loopback that is thrown away after use."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pymysql

from binhouse.demo import conda
from binhouse.demo.cached import cached_folder
from binhouse.demo.child import Child, free_port
from changes.errors import Fatal

GTID_OPTIONS = ("--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--binlog-row-metadata=FULL")

# All that binhouse may ask for, so that needing more shows up as a failure.
_CREATE_READER = """\
CREATE USER reader IDENTIFIED BY 'reader';
GRANT SELECT, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader;
GRANT XA_RECOVER_ADMIN ON *.* TO reader;
"""

# MySQL fixes these when it creates a data directory.
_FIXED_AT_CREATION = ("--lower-case-table-names", "--innodb-page-size")

_OPTIONS = (
    "--bind-address=127.0.0.1",
    "--loose-mysqlx=OFF",
    # Not UTC and not a whole hour, so that a mistake about time zones changes a value.
    "--default-time-zone=+05:30",
    # Commits reach the operating system but not the disk: quick, yet whole after `kill`.
    "--sync-binlog=0",
    "--innodb-flush-log-at-trx-commit=2",
)


class MySQLServer:
    """Stock replication settings unless `options` for mysqld say otherwise.

    `connect`, `rows` and `run` act as root. `url` names a user that can only read.
    """

    def __init__(self, version: str = "8.4", options: Sequence[str] = ()) -> None:
        self.environment: dict[str, str] = {}
        self.programs = self._install(version)
        self.port = free_port()
        self.options = options
        self._child: Child | None = None

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="binhouse-mysql-"))
        try:
            shutil.copytree(self._empty_data(), self.folder / "data")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        """Start again after `stop` or `kill`, with the same data and port."""
        command = [
            *self._mysqld(self.folder / "data"),
            f"--port={self.port}",
            f"--socket={self._socket}",
            *_OPTIONS,
            *self.options,
        ]
        self._child = Child(command, self.folder / "mysqld.log", self.environment)
        self._child.wait_until(self._answers, "MySQL to start")

    def stop(self) -> None:
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def url(self, database: str) -> str:
        return f"mysql://reader:reader@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str | None = None) -> "pymysql.Connection[Any]":
        """An autocommit connection whose time zone is UTC."""
        return pymysql.connect(
            unix_socket=self._socket,
            user="root",
            database=database,
            charset="utf8mb4",
            autocommit=True,
            ssl_disabled=True,
            init_command="SET time_zone = '+00:00'",
            max_allowed_packet=1 << 30,
        )

    def rows(self, sql: str, args: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        """Run one statement on a new connection."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(sql, args)
            return list(cursor.fetchall())

    def run(self, script: bytes, database: str = "mysql") -> None:
        """Run a script through the mysql client, which understands DELIMITER."""
        client = [str(self.programs / "mysql"), "--no-defaults", f"--socket={self._socket}"]
        options = ["--user=root", "--comments", "--default-character-set=utf8mb4"]
        self._check([*client, *options, "--max-allowed-packet=1G", database], script)

    @property
    def _socket(self) -> str:
        return str(self.folder / "socket")

    def _install(self, version: str) -> Path:
        return conda.install(f"mysql-server={version}", f"mysql-client={version}") / "bin"

    def _answers(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def _mysqld(self, data: Path) -> list[str]:
        return [
            str(self.programs / "mysqld"),
            "--no-defaults",
            f"--datadir={data}",
            "--character-set-server=utf8mb4",  # conda-forge's build defaults to utf8mb3.
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]

    def _empty_data(self) -> Path:
        """Copying a data directory takes a small part of the time that creating one does."""
        fixed = [o for o in self.options if o.replace("_", "-").startswith(_FIXED_AT_CREATION)]

        def create(folder: Path) -> None:
            script = folder / "users.sql"
            script.write_text(_CREATE_READER)
            mysqld = self._mysqld(folder / "data")
            self._check([*mysqld, "--initialize-insecure", f"--init-file={script}", *fixed])
            # Without this file, each copy makes up a server_uuid of its own.
            (folder / "data" / "auto.cnf").unlink()

        recipe = [str(self.programs), _CREATE_READER, *fixed]
        return cached_folder("mysql-data", recipe, create) / "data"

    def _check(self, command: Sequence[str], stdin: bytes = b"") -> None:
        done = subprocess.run(
            command,
            input=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | self.environment,
        )
        if done.returncode:
            raise Fatal(f"{Path(command[0]).name} failed: {done.stderr.decode(errors='replace')}")
