"""Runs mysql_ch_replicator on a chDB folder, and answers queries on a Unix socket.

A program for the peer's own environment. Arguments: folder, socket, then the peer's.
"""

import json
import sys
import threading
from multiprocessing.connection import Listener

import chdb
import clickhouse_connect
from mysql_ch_replicator.main import main


def answer_queries(folder: str, socket: str) -> None:
    session = chdb.connect(folder)
    session.query("SET final = 1")  # The peer's manual asks this of every reader.
    with Listener(socket) as listener:
        while True:
            with listener.accept() as connection:
                try:
                    result = session.query(connection.recv_bytes().decode(), "TSV")
                    answer = [True, result.bytes().decode()]
                except RuntimeError as error:
                    answer = [False, str(error)]
                connection.send_bytes(json.dumps(answer).encode())


if __name__ == "__main__":
    _, folder, socket, *sys.argv[1:] = sys.argv
    client = clickhouse_connect.get_client(interface="chdb", path=folder)
    clickhouse_connect.get_client = lambda **_: client
    threading.Thread(target=answer_queries, args=[folder, socket], daemon=True).start()
    main()
