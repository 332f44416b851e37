"""Debian's MariaDB, with the interface of `MySQLServer`."""

import os

from binhouse.demo.cached import cached_folder
from binhouse.demo.mysql_server import MySQLServer
from tests.support import debian

_CREATE_READER = """\
FLUSH PRIVILEGES;
CREATE USER reader IDENTIFIED BY 'reader';
GRANT SELECT, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader;
"""
_AS_ROOT = ["--user=root"] if os.geteuid() == 0 else []
_SMALL_LOG = "--innodb-log-file-size=16M"


class MariaDBServer(MySQLServer):
    """Stock settings, except that the binlog is on and holds rows."""

    def __init__(self, options=()):
        super().__init__(options=options)

    def _install(self, version):
        root = debian.unpack("mariadb-server-core", "mariadb-client-core")
        self.environment = debian.environment(root)
        return root / "usr/bin"

    def _mysqld(self, data):
        return [
            str(self.programs.parent / "sbin/mariadbd"),
            "--no-defaults",
            f"--basedir={self.programs.parent}",
            f"--datadir={data}",
            f"--pid-file={data}/pid",
            "--character-set-server=utf8mb4",  # As in Debian's configuration file.
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--max-allowed-packet=64M",
            "--performance-schema",  # Tests count the rows that are read.
            _SMALL_LOG,
            *_AS_ROOT,
        ]

    def _empty_data(self):
        def create(folder):
            (folder / "users.sql").write_text(_CREATE_READER)
            self._check(
                [
                    str(self.programs / "mariadb-install-db"),
                    "--no-defaults",
                    f"--basedir={self.programs.parent}",
                    f"--datadir={folder}/data",
                    f"--extra-file={folder}/users.sql",
                    "--auth-root-authentication-method=normal",
                    "--skip-test-db",
                    _SMALL_LOG,
                ]
            )

        return cached_folder("mariadb-data", [str(self.programs), _CREATE_READER], create) / "data"
