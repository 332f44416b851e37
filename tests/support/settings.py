"""A sync with a config, and a search of everything that it has stored."""

from tests.support.service import PATIENCE, Sync, plain_chdb, sync_once

MASK_KEY = "a key for the tests only"


class Configured:
    def __init__(self, server, database, folder):
        self.server, self.database, self.url = server, database, server.url(database)
        self.store, self.file = folder / "store", folder / "binhouse.toml"
        (folder / "mask.key").write_text(MASK_KEY + "\r\n")
        self.configure("")

    def configure(self, text):
        """`$db` stands for the database."""
        text = 'mask_key_file = "mask.key"\n' + text.replace("$db", self.database)
        self.file.write_text(text)

    def run(self, script):
        self.server.run(script.replace("$db", self.database).encode(), self.database)

    def sync(self, target=None):
        return sync_once(self.url, target or self.store, "--config", self.file)

    def running(self):
        return Sync(self.url, self.store, "--config", self.file)

    def failing_sync(self):
        with Sync(self.url, self.store, "--once", "--config", self.file) as sync:
            assert sync.process.wait(PATIENCE) == 1
            return sync.log()

    def query(self, sql):
        with plain_chdb(self.store) as query:
            return query(sql.replace("$db", self.database))

    def in_mysql(self, sql):
        return [list(row) for row in self.server.rows(sql.replace("$db", self.database))]

    def columns(self, view):
        return [name for name, *_ in self.query(f"DESCRIBE {view}")]


def tables_holding(store, marker):
    """Every column of every table, bookkeeping included, and every version."""
    with plain_chdb(store) as query:
        tables = query("SELECT database, name FROM system.tables WHERE engine LIKE '%MergeTree'")
        found = f"position(formatRow('RowBinary', *), unhex('{marker.encode().hex()}'))"
        return [
            table
            for database, table in tables
            if query(f"SELECT 1 FROM `{database}`.`{table}` WHERE {found} LIMIT 1")
        ]
