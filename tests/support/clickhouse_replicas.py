"""Stands in for what chDB lacks: ON CLUSTER, replication and Distributed tables.

Each such statement first goes through the engine's parser. Definitions and writes are then put in
a log that all fronts of the cluster share. A replica follows that log in the most harmful order
that ClickHouse's allows: definitions and bookkeeping at once, but a stored table's rows only when
it is told to wait for them. This tests binhouse's side of the protocol, and not ClickHouse's.
"""

import pickle
import re
import sqlite3
import threading
import uuid
from urllib.parse import urlencode

_NAME = r"`(?:[^`\\]|\\.)*`"
_WRITE = re.compile(
    rf"(?:INSERT INTO|ALTER TABLE|TRUNCATE TABLE|OPTIMIZE TABLE) ({_NAME}\.{_NAME})"
)
_SYNC = re.compile(rf"SYSTEM SYNC REPLICA ({_NAME}\.{_NAME})")
_ON_CLUSTER = re.compile(r" ON CLUSTER \S+")
_REPLICATED = re.compile(r"Replicated(\w+)\('[^']*\{shard}[^']*', '\{replica}'(?:, )?")
_DISTRIBUTED = re.compile(
    r"CREATE OR REPLACE TABLE (?P<name>.+) AS \S+ ENGINE = Distributed\('\w+',"
    r" '(?P<database>\w+)', '(?P<view>\w+)'\)(?P<comment> COMMENT .*)",
    re.DOTALL,
)
_FENCE_CHECK = re.compile(r"\(SELECT throwIf\(count\(\) = 0, '\w+'\) FROM system.databases [^)]*\)")


def quoted(text):
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))


class Replica:
    @staticmethod
    def config(name, shard, number, **_):
        # No test reaches this address: it only lets the engine make a Distributed table.
        unused = "<shard><replica><host>127.0.0.1</host><port>1</port></replica></shard>"
        return (
            f"<macros><shard>s{shard}</shard><replica>r{number}</replica></macros>"
            f"<remote_servers><{name}>{unused}</{name}></remote_servers>"
        )

    def __init__(self, engine, name, shard, number, hosts, log):
        """`hosts` has a list of [host, port] for each shard."""
        self._engine, self._shard, self._hosts = engine, shard, hosts
        self._me = f"{shard}/{number}"
        self._lock = threading.RLock()
        self._log = sqlite3.connect(log, 60, isolation_level=None, check_same_thread=False)
        self._log.executescript(
            "PRAGMA synchronous = OFF;"
            " CREATE TABLE IF NOT EXISTS due (id INTEGER PRIMARY KEY, replica, subject, statement)"
        )
        self._all = [(s, n) for s, replicas in enumerate(hosts) for n in range(len(replicas))]
        members = ", ".join(
            f"('{name}', {s + 1}, '{hosts[s][n][0]}', {int((s, n) == (shard, number))})"
            for s, n in self._all
        )
        columns = "cluster String, shard_num UInt32, host_name String, is_local UInt8"
        self._clusters = f"values('{columns}', {members})"

    def execute(self, run, sql, output_format, given):
        if sql.startswith(("CREATE", "DROP")) and _ON_CLUSTER.search(sql):
            local = self._without_cluster(run, self._parsed(run, sql))
            with self._lock:
                run(local)
                self._announce(self._all, "", local, None)
            return b""
        if synced := _SYNC.match(sql):
            self._parsed(run, sql)
            self.follow(synced[1])
            return run(f"SELECT 1 FROM {synced[1]} LIMIT 0")
        written = _WRITE.match(sql)
        if not written or written[1].endswith(".`writer`"):
            return run(sql.replace("system.clusters", self._clusters), output_format, given)
        self.follow(written[1])
        run(sql, "Null", given)
        peers = [(shard, number) for shard, number in self._all if shard == self._shard]
        self._announce(peers, written[1], _FENCE_CHECK.sub("0", sql), given)
        return b""

    def follow(self, table=""):
        with self._lock:
            due = self._log.execute(
                "SELECT id, statement FROM due WHERE replica = ?"
                " AND (subject = ? OR subject NOT LIKE '%_data`.%') ORDER BY id",
                [self._me, table],
            ).fetchall()
            for number, statement in due:
                sql, given = pickle.loads(statement)
                with self._engine.session({"log_comment": "binhouse"}) as run:
                    try:
                        run(sql, "Null", given)
                    except RuntimeError as error:  # As in ClickHouse's own queue of definitions.
                        print(f"skipped {sql:.200}: {error!s:.200}", flush=True)
                self._log.execute("DELETE FROM due WHERE id = ?", [number])

    def _announce(self, replicas, subject, sql, given):
        statement = pickle.dumps((sql, given))
        others = {f"{shard}/{number}" for shard, number in replicas} - {self._me}
        with self._lock:
            self._log.executemany(
                "INSERT INTO due VALUES (NULL, ?, ?, ?)", [(o, subject, statement) for o in others]
            )

    def _parsed(self, run, sql):
        """The text that ClickHouse would send to the other servers."""
        return run(f"SELECT formatQuerySingleLine({quoted(sql)})", "RawBLOB").decode()

    def _without_cluster(self, run, sql):
        sql, replicated = _REPLICATED.subn(r"\1(", sql)
        sql = _ON_CLUSTER.sub(f" UUID '{uuid.uuid4()}'" if replicated else "", sql, 1)
        if not (union := _DISTRIBUTED.fullmatch(sql)):
            return sql
        run(sql.replace(union["name"], "default.distributed", 1))
        structure = run(
            "SELECT arrayStringConcat(groupArray(concat('`', replaceRegexpAll(name, '[`\\\\\\\\]',"
            " '\\\\\\\\\\\\0'), '` ', type)), ', ') FROM system.columns"
            " WHERE database = 'default' AND table = 'distributed'",
            "RawBLOB",
        ).decode()
        run("DROP TABLE default.distributed SYNC")
        query = urlencode(
            {"query": f"SELECT * FROM {union['database']}.{union['view']} FORMAT Native"}
        )
        shards = " UNION ALL ".join(
            f"SELECT * FROM url('http://{host}:{port}/shard?{query}', Native, {quoted(structure)})"
            for (host, port), *_ in self._hosts
        )
        rows = f"SELECT * FROM ({shards}) AS shards"
        return f"CREATE OR REPLACE VIEW {union['name']} AS {rows}{union['comment']}"
