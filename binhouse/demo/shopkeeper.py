"""Opens the shop in a MySQL that is already running, and trades until it is stopped.

python -m binhouse.demo.shopkeeper mysql://user:password@host:port/shop
"""

import sys
import threading
from collections import Counter
from typing import Any, NamedTuple

import pymysql

from binhouse.demo.shop import DATABASE, open_shop, trade
from ingest.mysql.address import Address, parse_address


class _Running(NamedTuple):
    address: Address

    def connect(self, database: str | None = None) -> "pymysql.Connection[Any]":
        at = self.address
        return pymysql.connect(
            host=at.host,
            port=at.port,
            user=at.user,
            password=at.password,
            database=database,
            autocommit=True,
        )


def main(url: str) -> None:
    server = _Running(parse_address(url))
    with server.connect() as connection, connection.cursor() as cursor:
        if not cursor.execute("SHOW DATABASES LIKE %s", [DATABASE]):
            open_shop(server)
    trade(server, Counter(), threading.Event())


if __name__ == "__main__":
    main(*sys.argv[1:])
