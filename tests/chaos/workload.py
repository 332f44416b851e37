"""Numbered transactions over five tables, and what each table held after each of them.

`accounts`, its cascading child `cards` and the keyless `ledger` always stay live. `loans` and the
keyless `notes` are copied again on demand. The ledger holds the transaction's number.
"""

import queue
import random
import threading
from contextlib import suppress

import pymysql

OWNERS = 40
LIVE, COPIED = ("accounts", "cards", "ledger"), ("loans", "notes")
_COLUMNS = {
    "accounts": "id, owner, v",
    "cards": "id, account, v",
    "ledger": "n, v",
    "loans": "id, account, v",
    "notes": "owner, v",
}
_CHILD = (
    "(id INT PRIMARY KEY, account INT NOT NULL, v INT NOT NULL,"
    " FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE ON UPDATE CASCADE)"
)
_SCHEMA = (
    "CREATE TABLE accounts (id INT PRIMARY KEY, owner INT NOT NULL UNIQUE, v INT NOT NULL)",
    f"CREATE TABLE cards {_CHILD}",
    f"CREATE TABLE loans {_CHILD}",
    "CREATE TABLE ledger (n INT NOT NULL, v INT NOT NULL)",
    "CREATE TABLE notes (owner INT NOT NULL, v INT NOT NULL)",
    "INSERT INTO accounts VALUES " + ", ".join(f"({n}, {n}, 0)" for n in range(OWNERS)),
    "INSERT INTO cards SELECT id, id, 0 FROM accounts",
    "INSERT INTO loans SELECT id, id, 0 FROM accounts",
    "INSERT INTO notes SELECT owner DIV 2, 0 FROM accounts",
    "INSERT INTO ledger VALUES (0, 0)",
)
_LEDGER_SPAN = 100
_PAUSES, _HURRIED_PAUSE = (0, 0.02, 0.2, 0.3), 0.025

CHANGES = ("column", "copy", "snapshot")
"""A column added or dropped in place; a new copy in key ranges; a new copy in a snapshot."""


def digest_query(database):
    """A row for each table: its name, its rows, their checksum, and the transaction's number.

    MySQL and ClickHouse give the same answer to it.
    """
    return " UNION ALL ".join(
        f"SELECT '{table}', count(*), sum(CRC32(concat({columns.replace(',', ', 0.5,')}))),"
        f" {'max(n)' if table == 'ledger' else 0} FROM {database}.{table}"
        for table, columns in _COLUMNS.items()
    )


def digests(rows):
    """The transaction's number, and each table's digest."""
    number = max(int(row[3]) for row in rows)
    return number, {table: (int(count), int(total or 0)) for table, count, total, _ in rows}


class Workload:
    def __init__(self, server, database, seed):
        self._server, self._database = server, database
        self._chance = random.Random(seed)
        self._changes = queue.SimpleQueue()
        self._done = threading.Event()
        self.expected = {}
        """The digests after each transaction, noted before it commits."""
        self.committed = 0
        self.uses_xa = False
        """One that is prepared before the very first start has every table copied again."""
        self.slowness = 1
        """On a busy machine, writer and reader pause for longer and leave sync its share."""
        self._hurried = 0
        """So many transactions follow a new snapshot closely, so that some meet its copy."""
        self.failure = None

    def __enter__(self):
        with self._server.connect(self._database) as connection, connection.cursor() as cursor:
            for statement in _SCHEMA:
                cursor.execute(statement)
            self._note(cursor)
        self._thread = threading.Thread(target=self._keep_writing)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._done.set()
        self._thread.join()

    def change(self, kind):
        """One of `CHANGES`, before the next transaction."""
        self._changes.put(kind)

    def _keep_writing(self):
        try:
            while not self._done.is_set():
                # MySQL may be down for a while, on purpose.
                with (
                    suppress(pymysql.OperationalError, pymysql.InterfaceError),
                    self._server.connect(self._database) as connection,
                    connection.cursor() as cursor,
                ):
                    self._write(cursor)
                self._done.wait(0.05)
        except Exception as error:
            self.failure = error

    def _write(self, cursor):
        if cursor.execute("XA RECOVER"):
            cursor.execute(f"XA {self._chance.choice(['COMMIT', 'ROLLBACK'])} 'chaos'")
        cursor.execute("SELECT max(n) FROM ledger")
        [self.committed] = cursor.fetchone()
        while not self._pause():
            while not self._changes.empty():
                self._alter(cursor, self._changes.get())
            in_two_phases = self.uses_xa and self._chance.random() < 0.1
            cursor.execute("XA START 'chaos'" if in_two_phases else "BEGIN")
            for statement in self._statements(self.committed + 1):
                cursor.execute(statement)
            self._note(cursor)
            if in_two_phases:
                cursor.execute("XA END 'chaos'")
                cursor.execute("XA PREPARE 'chaos'")
                self._pause()
            cursor.execute("XA COMMIT 'chaos'" if in_two_phases else "COMMIT")
            self.committed += 1

    def _pause(self):
        """Returns whether to stop."""
        self._hurried = max(0, self._hurried - 1)
        pause = _HURRIED_PAUSE if self._hurried else self._chance.choice(_PAUSES)
        return self._done.wait(pause * self.slowness)

    def _statements(self, n):
        chance = self._chance
        owner, other = chance.sample(range(OWNERS), 2)
        amount = chance.randint(1, 50)
        yield f"INSERT INTO ledger VALUES ({n}, {amount}), ({n}, {amount})"
        yield f"DELETE FROM ledger WHERE n < {n - _LEDGER_SPAN} LIMIT {chance.randint(0, 5)}"
        yield f"UPDATE accounts SET v = v + {amount} WHERE owner = {owner}"
        match chance.randrange(8):
            case 0:
                yield f"UPDATE accounts SET id = id + {OWNERS} WHERE owner = {other}"
            case 1:
                yield f"DELETE FROM accounts WHERE owner = {other}"
                yield f"INSERT INTO accounts (id, owner, v) VALUES ({other}, {other}, {n})"
            case 2 | 3 | 4:
                yield (
                    f"INSERT INTO {chance.choice(['cards', 'loans'])}"
                    f" SELECT {OWNERS + n}, id, {amount} FROM accounts WHERE owner = {other}"
                )
            case 5:
                yield f"UPDATE loans SET v = v + {amount} WHERE id % 10 = {other % 10}"
        if self._hurried or chance.random() < 0.5:
            yield f"UPDATE notes SET v = (v + 1) % 3 WHERE owner = {other // 2} LIMIT 1"

    def _note(self, cursor):
        cursor.execute(digest_query(self._database))
        number, self.expected[number] = digests(cursor.fetchall())

    def _alter(self, cursor, kind):
        if kind == "column":
            present = cursor.execute("SHOW COLUMNS FROM accounts LIKE 'extra'")
            added = f"ADD extra INT NOT NULL DEFAULT {self.committed} AFTER id"
            cursor.execute(f"ALTER TABLE accounts {'DROP extra' if present else added}")
        else:
            table, self._hurried = ("loans", 0) if kind == "copy" else ("notes", 20)
            for column_type in "BIGINT", "INT":  # In place, and then by a copy.
                cursor.execute(f"ALTER TABLE {table} MODIFY v {column_type} NOT NULL")
