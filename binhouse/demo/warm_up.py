"""Compiles every kernel into the cache, for an image: python -m binhouse.demo.warm_up

Numba compiles a kernel for the arguments that it meets, so this copies and streams a value of
every type from a MySQL of its own.
"""

import subprocess
import sys

from binhouse.demo.mysql_server import MySQLServer

_VALUES = {
    "TINYINT": "1",
    "SMALLINT UNSIGNED": "1",
    "MEDIUMINT": "1",
    "BIGINT": "1",
    "BIT(9)": "1",
    "YEAR": "2024",
    "FLOAT": "1.5",
    "DOUBLE": "1.5",
    "DECIMAL(9,2)": "1.5",
    "DECIMAL(65,2)": "1.5",
    "DATE": "'2024-02-29'",
    "TIME(3)": "'01:02:03'",
    "DATETIME(3)": "'2024-02-29'",
    "TIMESTAMP(3)": "'2024-02-29'",
    "TEXT": "'é'",
    "TEXT CHARACTER SET latin1": "'é'",
    "TEXT CHARACTER SET utf16": "'é'",
    "BINARY(4)": "'a'",
    "ENUM('a')": "'a'",
    "SET('a', 'b')": "'a,b'",
    "JSON": "JSON_ARRAY('a', 1, 1.5e0, 1e300, 1.5, NOW())",
    "POINT": "POINT(1, 2)",
}


def main() -> None:
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(_VALUES))
    insert = f"INSERT INTO t VALUES (NULL, {', '.join(_VALUES.values())});"
    with MySQLServer() as server:
        server.rows("CREATE DATABASE warm")
        for script in (
            f"CREATE TABLE t (id SERIAL, {columns}); {insert}",
            f"{insert} UPDATE t SET c0 = 2; DELETE FROM t LIMIT 1;"
            f" SET binlog_transaction_compression = ON; {insert}",
        ):
            server.run(script.encode(), "warm")
            sync = ["sync", server.url("warm"), str(server.folder / "store"), "--once"]
            subprocess.run([sys.executable, "-m", "binhouse", *sync], check=True)


if __name__ == "__main__":
    main()
