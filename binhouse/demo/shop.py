"""A small shop in MySQL whose customers order, pay, cancel and move house."""

import random
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

from pymysql import Connection
from pymysql.cursors import Cursor

DATABASE = "shop"
TABLES = ("customers", "products", "orders")

_CUSTOMERS = 1000
_PRODUCTS = 8
_PAST_ORDERS = 50 * _CUSTOMERS
_CITIES = ("Lagos", "Kraków", "São Paulo", "東京", "Montréal", "Αθήνα")
_PAUSE_SECONDS = 0.002

_OPENING = f"""
CREATE DATABASE {DATABASE};
USE {DATABASE};
CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, city VARCHAR(40) NOT NULL);
CREATE TABLE products (
  id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, price DECIMAL(8,2) NOT NULL, stock INT NOT NULL
);
CREATE TABLE orders (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer_id INT NOT NULL,
  product_id INT NOT NULL,
  total DECIMAL(10,2) NOT NULL,
  status ENUM('new', 'paid', 'shipped') NOT NULL DEFAULT 'new',
  changed_at TIMESTAMP(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6)
);
INSERT INTO customers
WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < {_CUSTOMERS})
SELECT id, CONCAT('Customer ', id), ELT(1 + id % {len(_CITIES)}, '{"', '".join(_CITIES)}') FROM ids;
INSERT INTO products VALUES
  (1, 'Kettle', 34.90, 90000), (2, 'Teapot', 22.00, 90000), (3, 'Mug', 7.50, 90000),
  (4, 'Grinder', 89.00, 90000), (5, 'Scale', 19.95, 90000), (6, 'Filter', 3.20, 90000),
  (7, 'Sencha', 11.40, 90000), (8, 'Crème brûlée torch', 27.00, 90000);
INSERT INTO orders (customer_id, product_id, total, status)
SELECT a.id, p.id, p.price, 'shipped' FROM customers a
JOIN customers b ON b.id <= {_PAST_ORDERS // _CUSTOMERS}
JOIN products p ON p.id = 1 + (a.id + b.id) % {_PRODUCTS};
"""


class Premises(Protocol):
    """A MySQL in which the shop may do as it likes."""

    def connect(self, database: str | None = None) -> "Connection[Any]": ...


def open_shop(server: Premises) -> None:
    """Create the tables, with some history for the first copy to find."""
    with server.connect() as connection, connection.cursor() as cursor:
        for statement in _OPENING.split(";")[:-1]:
            cursor.execute(statement)


def trade(server: Premises, changed: Counter[str], closing: threading.Event) -> None:
    with server.connect(DATABASE) as connection, connection.cursor() as cursor:
        till = _Till(cursor, changed)
        actions = (till.order, till.advance, till.cancel, till.move)
        while not closing.wait(_PAUSE_SECONDS):
            (action,) = random.choices(actions, weights=(8, 10, 1, 1))
            connection.begin()
            action()
            connection.commit()


@contextmanager
def trading(server: Premises) -> Iterator[Counter[str]]:
    """Keep the shop busy. Yields a running count of changed rows by INSERT, UPDATE and DELETE."""
    changed = Counter(INSERT=0, UPDATE=0, DELETE=0)
    closing = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        trader = pool.submit(trade, server, changed, closing)
        try:
            yield changed
        finally:
            closing.set()
        trader.result()


class _Till:
    """Each public method is the body of one transaction."""

    def __init__(self, cursor: Cursor, changed: Counter[str]) -> None:
        self._cursor = cursor
        self._changed = changed
        self._newest_order = 0

    def order(self) -> None:
        product = random.randint(1, _PRODUCTS)
        self._execute("UPDATE products SET stock = stock - 1 WHERE id = %s", product)
        self._execute(
            "INSERT INTO orders (customer_id, product_id, total)"
            " SELECT %s, id, price FROM products WHERE id = %s",
            random.randint(1, _CUSTOMERS),
            product,
        )
        self._newest_order = self._cursor.lastrowid

    def advance(self) -> None:
        self._execute(
            "UPDATE orders SET status = IF(status = 'new', 'paid', 'shipped') WHERE id = %s",
            self._recent_order(),
        )

    def cancel(self) -> None:
        order = self._recent_order()
        self._execute(
            "UPDATE products SET stock = stock + 1"
            " WHERE id = (SELECT product_id FROM orders WHERE id = %s)",
            order,
        )
        self._execute("DELETE FROM orders WHERE id = %s", order)

    def move(self) -> None:
        city, customer = random.choice(_CITIES), random.randint(1, _CUSTOMERS)
        self._execute("UPDATE customers SET city = %s WHERE id = %s", city, customer)

    def _recent_order(self) -> int:
        return self._newest_order - random.randrange(100)

    def _execute(self, sql: str, *args: object) -> None:
        self._changed[sql.split()[0]] += self._cursor.execute(sql, args)
