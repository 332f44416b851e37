"""Money moves between two tables, so their total tells whether a read saw whole transactions."""

import random
import threading
from contextlib import contextmanager, suppress

import pymysql

ACCOUNTS = 200
TOTAL = 2 * ACCOUNTS * 1000


def open_bank(server, database):
    accounts = ", ".join(f"({number}, {number}, 1000)" for number in range(ACCOUNTS))
    for table in "checking", "savings":
        server.rows(
            f"CREATE TABLE {database}.{table}"
            " (id BIGINT PRIMARY KEY, owner INT NOT NULL UNIQUE, balance BIGINT NOT NULL)"
        )
        server.rows(f"INSERT INTO {database}.{table} VALUES {accounts}")


def total_queries(database):
    """The same sum, planned in three ways."""
    checking, savings = f"{database}.checking", f"{database}.savings"
    return [
        f"SELECT (SELECT sum(balance) FROM {checking}) + (SELECT sum(balance) FROM {savings})",
        f"SELECT sum(c.balance + s.balance) FROM {checking} c JOIN {savings} s USING owner",
        f"SELECT sum(balance) FROM (SELECT * FROM {checking} UNION ALL SELECT * FROM {savings})",
    ]


def read_totals(query, database, suffix=""):
    return [int(query(sql + suffix)[0][0]) for sql in total_queries(database)]


@contextmanager
def transfers(server, database, seed=0, pause=0.002):
    """Keeps money moving until the block ends. Some transfers also change a primary key."""
    done, failures = threading.Event(), []

    def keep_moving():
        chance = random.Random(seed)
        try:
            while not done.is_set():
                # MySQL may be down for a while, on purpose.
                with suppress(pymysql.OperationalError, pymysql.InterfaceError):
                    _move_money(server, database, chance, done, pause)
                done.wait(0.05)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=keep_moving)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures


def _move_money(server, database, chance, done, pause):
    with server.connect(database) as connection, connection.cursor() as cursor:
        while not done.wait(pause):
            amount = chance.randint(-50, 50)
            connection.begin()
            for table, change in ("checking", -amount), ("savings", amount):
                new_id = ACCOUNTS if chance.random() < 0.2 else 0
                cursor.execute(
                    f"UPDATE {table} SET balance = balance + %s, id = id + %s WHERE owner = %s",
                    [change, new_id, chance.randrange(ACCOUNTS)],
                )
            connection.commit()
