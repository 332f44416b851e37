"""Random writes and schema changes over a family of tables. MySQL refuses a good part of them."""

import pymysql

from tests.support.ddl_random import random_column

SCHEMA = """
CREATE TABLE parent (id INT PRIMARY KEY, code CHAR(36) UNIQUE, n INT, doc JSON, body TEXT);
CREATE TABLE child (id INT PRIMARY KEY, up INT, n INT, doc JSON,
  FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE leaf (id INT, up INT, n INT, PRIMARY KEY (up, id),
  FOREIGN KEY (up) REFERENCES child (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE coded (id INT PRIMARY KEY, code CHAR(36), n INT,
  FOREIGN KEY (code) REFERENCES parent (code) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE loose (id INT, up INT, n INT,
  FOREIGN KEY (up) REFERENCES child (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE tree (id INT PRIMARY KEY, up INT, n INT,
  FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
CREATE TABLE heap (id INT, n INT, body TEXT);
CREATE TABLE plain (id INT PRIMARY KEY, n INT, doc JSON, body TEXT) ENGINE = MyISAM;
"""
_SPARE_NAMES = ("one", "two", "heap", "plain", "tree", "leaf")
_IDS = 14
_MODES = (
    *["binlog_row_image = FULL"] * 3,
    "binlog_row_image = MINIMAL",
    "binlog_row_image = NOBLOB",
    "binlog_row_value_options = PARTIAL_JSON",
    "binlog_row_value_options = ''",
    "binlog_transaction_compression = ON",
    "binlog_transaction_compression = OFF",
    *["foreign_key_checks = 1"] * 3,
    "foreign_key_checks = 0",
)


class Workload:
    def __init__(self, server, database, chance):
        server.run(SCHEMA.encode(), database)
        self._server, self._database, self._chance = server, database, chance
        self._connection = server.connect(database)
        self._prepared = None
        self.history = []
        self._run("SET sql_mode = '', lock_wait_timeout = 5")
        self._read_columns()
        for table in self._columns:
            for _ in range(3):
                self._run(self._insert(table))

    def close(self):
        self._settle()
        self._connection.close()

    def step(self):
        chance = self._chance
        actions = {
            self._write: 50, self._transaction: 14, self._change_schema: 10, self._change_mode: 5,
            self._prepare: 2, self._log_a_statement: 0.1,
        }  # fmt: skip
        self._settle()
        chance.choices(list(actions), list(actions.values()))[0]()

    def _run(self, sql):
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(sql)
        except pymysql.InterfaceError:
            raise
        except pymysql.MySQLError:
            return
        self.history.append(sql)

    def _read_columns(self):
        self._columns = {}
        for table, column, kind in self._server.rows(
            "SELECT table_name, column_name, data_type FROM information_schema.columns"
            " WHERE table_schema = %s ORDER BY table_name, ordinal_position",
            [self._database],
        ):
            self._columns.setdefault(table, {})[column] = kind

    def _table(self):
        return self._chance.choice(list(self._columns))

    def _value(self, column, kind):
        n = self._chance.randrange(_IDS)
        if column != "id" and self._chance.random() < 0.1:
            return "NULL"
        if column == "code":
            return f"{self._chance.choice(('LOWER', 'UPPER'))}(BIN_TO_UUID(UNHEX(MD5({n}))))"
        if kind == "json":
            return f"JSON_OBJECT('a', JSON_ARRAY({n}, 2), 'pad', REPEAT('x', 60))"
        return f"'2020-01-{n:02}'" if kind.startswith(("date", "timestamp")) else str(n)

    def _insert(self, table):
        columns = {c: k for c, k in self._columns[table].items() if self._chance.random() < 0.95}
        rows = ", ".join(
            f"({', '.join(self._value(*column) for column in columns.items())})"
            for _ in range(self._chance.randint(1, 5))
        )
        verb = self._chance.choice(("INSERT IGNORE",) * 5 + ("REPLACE",))
        return f"{verb} INTO {table} ({', '.join(f'`{c}`' for c in columns)}) VALUES {rows}"

    def _write(self):
        chance, table = self._chance, self._table()
        column, kind = chance.choice(list(self._columns[table].items()))
        value = self._value(column, kind)
        if kind == "json" and chance.random() < 0.7:
            value = f"JSON_SET(`{column}`, '$.a[0]', {chance.randrange(99)})"
        where = chance.choice(
            (f"WHERE id = {chance.randrange(_IDS)}", f"WHERE id % 4 = {chance.randrange(4)}")
        ) + chance.choice(("", "", " LIMIT 1"))
        statements = {
            self._insert(table): 5,
            f"UPDATE IGNORE {table} SET `{column}` = {value} {where}": 4,
            f"DELETE FROM {table} {where}": 1,
        }
        self._run(chance.choices(list(statements), list(statements.values()))[0])

    def _transaction(self):
        self._run("BEGIN")
        for _ in range(self._chance.randint(2, 6)):
            self._write()
            self._run(self._chance.choice(("DO 0", "DO 0", "SAVEPOINT s", "ROLLBACK TO s")))
        self._run(self._chance.choice(("COMMIT", "COMMIT", "COMMIT", "ROLLBACK")))

    def _prepare(self):
        """It stays prepared until the next step, which may be after a restart."""
        self._prepared = f"'{self._database}'"
        self._run(f"XA START {self._prepared}")
        for _ in range(3):
            self._write()
        self._run(f"XA END {self._prepared}")
        self._run(f"XA PREPARE {self._prepared}")

    def _settle(self):
        if self._prepared:
            self._run(f"XA {self._chance.choice(('COMMIT', 'ROLLBACK'))} {self._prepared}")
            self._prepared = None

    def _change_mode(self):
        self._run(f"SET {self._chance.choice(_MODES)}")

    def _log_a_statement(self):
        self._run("SET binlog_format = STATEMENT")
        self._write()
        self._run("SET binlog_format = ROW")

    def _change_schema(self):
        chance, table, other = self._chance, self._table(), self._table()
        column = f"`{chance.choice(list(self._columns[table]))}`"
        name, spare = f"c{chance.randrange(5)}", chance.choice(_SPARE_NAMES)
        place = chance.choice(("", "", "FIRST", f"AFTER {column}"))
        action = chance.choice(("CASCADE", "SET NULL"))
        clause = chance.choice(
            (
                *[f"ADD {random_column(chance, name)} {place}"] * 5,
                f"MODIFY {random_column(chance, name)}",
                f"MODIFY n {chance.choice(('BIGINT', 'INT NOT NULL', 'DECIMAL(9,1)'))} {place}",
                *[f"DROP {chance.choice((name, name, column))}"] * 2,
                f"RENAME COLUMN {chance.choice((name, 'n', 'up'))} TO {chance.choice((name, 'n'))}",
                f"ALTER {column} SET DEFAULT {chance.randrange(_IDS)}",
                chance.choice(
                    (f"ADD INDEX ({column})", "ADD PRIMARY KEY (id)", "DROP PRIMARY KEY")
                ),
                f"ADD FOREIGN KEY (n) REFERENCES {other} (id) ON DELETE {action}",
                f"DROP FOREIGN KEY {table}_ibfk_1",
                chance.choice(("ENGINE = InnoDB", "CONVERT TO CHARSET latin1", f"RENAME {spare}")),
            )
        )
        statements = {
            f"ALTER TABLE {table} {clause}": 14,
            f"TRUNCATE {table}": 1,
            f"DROP TABLE IF EXISTS {spare}": 1,
            f"CREATE TABLE IF NOT EXISTS {spare} LIKE {table}": 1,
            f"CREATE TABLE {spare} SELECT * FROM {table}": 1,
            f"RENAME TABLE {table} TO was, {other} TO {table}, was TO {other}": 1,
        }
        self._run(chance.choices(list(statements), list(statements.values()))[0])
        self._read_columns()
