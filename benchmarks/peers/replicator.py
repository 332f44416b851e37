"""mysql_ch_replicator's two processes, with chDB in the place of a ClickHouse server."""

import json
from contextlib import ExitStack
from multiprocessing.connection import Client
from pathlib import Path
from typing import Self

from benchmarks.checks import shows_last_mark
from benchmarks.processes import python_environment
from benchmarks.source import Source
from binhouse.demo.child import Child
from changes.errors import Fatal, Unavailable

VERSION = "0.1.16"

_REQUIREMENTS = (f"mysql-ch-replicator=={VERSION}", "chdb==4.6.0", "clickhouse-connect==1.14.0")


class RunningReplicator:
    def __init__(self, source: Source, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._socket = str(folder / "queries")

    def __enter__(self) -> Self:
        programs, database = python_environment("replicator", *_REQUIREMENTS), self._source.database
        login = {"user": "reader", "password": "reader"}
        settings = {
            "mysql": {"host": "127.0.0.1", "port": self._source.server.port, **login},
            "binlog_replicator": {"data_dir": str(self._folder / "binlog")},
            "databases": database,
        }
        config = self._folder / "config.yaml"
        config.write_text(json.dumps(settings))
        with ExitStack() as stack:
            reader = Child(
                [programs / "mysql_ch_replicator", "binlog_replicator", "--config", config],
                self._folder / "reader.log",
            )
            stack.callback(reader.kill)
            reader.wait_until(self._has_read_a_mark, "mysql_ch_replicator to read the binlog")
            launcher = Path(__file__).with_name("replicator_on_chdb.py")
            places = [self._folder / "store", Path(self._socket)]
            arguments = ["db_replicator", "--config", str(config), "--db", database]
            self._writer = Child(
                [programs / "python", "-P", launcher, *places, *arguments],
                self._folder / "writer.log",
            )
            stack.callback(self._writer.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def query(self, sql: str) -> str:
        try:
            with Client(self._socket) as connection:
                connection.send_bytes(sql.encode())
                worked, answer = json.loads(connection.recv_bytes())
        except (OSError, EOFError) as error:
            raise Unavailable(f"it does not answer: {error}") from None
        if not worked:
            raise Fatal(answer)
        return str(answer)

    def wait_for_mark(self, table: str) -> None:
        self._writer.wait_until(
            lambda: shows_last_mark(self._source, self.query, table), "it to catch up"
        )

    def _has_read_a_mark(self) -> bool:
        self._source.mark()
        return any(self._folder.glob(f"binlog/{self._source.database}/*.bin"))
