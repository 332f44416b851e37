"""ClickHouse over HTTP for tests: a `Front`, a `Cluster` of them, or a real server.

    with Front() as front:
        front.fault("drop_answer", "^INSERT", every=5)
        sync_once(mysql.url(database), front.url())
        front.kill(); front.start()

BINHOUSE_TEST_CLICKHOUSE names a real server or cluster, for the tests that need no faults.
BINHOUSE_TEST_CHDB_PYTHON names a Python with an older chDB, for the fronts to run on.
"""

import json
import os
import secrets
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, build_opener

from binhouse.demo.child import Child, free_port
from binhouse.query import open_reader
from tests.support.compare import json_rows

PASSWORD = "s3cret/@?"
PROFILES = {"default": {}, "reader": {"readonly": "1"}}


def new_name():
    """For a store. Several can share a server."""
    return f"store{secrets.token_hex(4)}"


@contextmanager
def querying(url):
    """Gives a function from SQL to rows, as `tests.support.compare` takes it."""
    with open_reader(url) as read:
        yield lambda sql: json_rows(b"".join(read(sql, "JSONCompactEachRow")))


class Front:
    """One chDB in a process of its own. Its data and its port outlast `kill`."""

    def __init__(self, host="127.0.0.1", port=None, certificate=None, profiles=None, cluster=None):
        self.host, self.port = host, port or free_port()
        self._options = {
            "host": host,
            "port": self.port,
            "password": PASSWORD,
            "profiles": PROFILES | (profiles or {}),
            "certificate": certificate and str(certificate),
            "cluster": cluster,
        }

    def __enter__(self):
        self.launch()
        self.wait()
        return self

    def __exit__(self, kind, error, traceback):
        self.kill()
        if error:
            error.add_note(f"The log of the front:\n{self._child.output()[-2000:]}")
        self._folder.cleanup()

    def __str__(self):
        return f"{self.host}:{self.port}"

    def url(self, name="", user="default"):
        scheme = "clickhouses" if self._options["certificate"] else "clickhouse"
        return f"{scheme}://{user}:{quote(PASSWORD, safe='')}@{self}/{name}"

    def start(self):
        """Again, after `kill`. Its faults are gone."""
        self.launch()
        self.wait()

    def launch(self):
        if not hasattr(self, "_folder"):
            self._folder = tempfile.TemporaryDirectory(prefix="binhouse-front-")
        python = os.environ.get("BINHOUSE_TEST_CHDB_PYTHON", sys.executable)
        options = json.dumps(self._options | {"folder": self._folder.name})
        program = Path(__file__).with_name("clickhouse_front.py")
        self._child = Child([python, program, options], Path(self._folder.name, "front.log"))
        self.process = self._child.process

    def wait(self):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((self.host, self.port)) == 0

        self.wait_until(listens, "the ClickHouse front")

    def wait_until(self, ready, what="a condition"):
        self._child.wait_until(ready, what)

    def kill(self):
        self._child.kill()

    def fault(self, action, pattern="", every=1, times=None, least_bytes=0, code=0, seconds=0):
        """In place of any earlier fault, strike at every so many statements that match.

        drop_answer   run it, and close the connection
        lose_request  close the connection, and do not run it
        land_late     close the connection, and run it `seconds` later
        delay         run it `seconds` later, and answer
        refuse        answer with ClickHouse's error `code`
        """
        rule = {"action": action, "pattern": pattern, "every": every, "times": times}
        rule |= {"least_bytes": least_bytes, "code": code, "seconds": seconds}
        self._faults([rule | {"seen": 0, "struck": 0, "ended": 0}])

    def heal(self):
        self._faults([])

    def struck(self):
        """How often the fault has struck."""
        return sum(rule["struck"] for rule in self._faults())

    def ended(self):
        """How many of the statements that it struck at have run to their end, or failed."""
        return sum(rule["ended"] for rule in self._faults())

    def _faults(self, rules=None):
        body = None if rules is None else json.dumps(rules).encode()
        with build_opener(ProxyHandler({})).open(f"http://{self}/faults", body) as answer:
            return json.load(answer)


class Cluster:
    """Fronts that share a port, each on its own loopback address. See `clickhouse_replicas`."""

    def __init__(self, shards=2, replicas=1, name="main"):
        port, self._name = free_port(), name
        self._hosts = [
            [(f"127.0.{shard}.{number + 1}", port) for number in range(replicas)]
            for shard in range(shards)
        ]

    def __enter__(self):
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="binhouse-cluster-"))
            shared = {"name": self._name, "hosts": self._hosts, "log": f"{folder}/log"}
            self.fronts = [
                Front(*host, cluster=shared | {"shard": shard, "number": number})
                for shard, hosts in enumerate(self._hosts)
                for number, host in enumerate(hosts)
            ]
            for front in self.fronts:
                front.launch()
                stack.push(front)
            for front in self.fronts:
                front.wait()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure):
        self._stack.__exit__(*failure)

    def url(self, name="", user="default"):
        first, hosts = self.fronts[0], ",".join(map(str, self.fronts))
        return first.url(name, user).replace(str(first), hosts) + f"?cluster={self._name}"

    def fault(self, *arguments, **options):
        for front in self.fronts:
            front.fault(*arguments, **options)

    def heal(self):
        for front in self.fronts:
            front.heal()

    def struck(self):
        return sum(front.struck() for front in self.fronts)


class RealServer:
    """Tests leave their databases on it, so it should be one that is thrown away."""

    def __init__(self, url):
        self._url = urlsplit(url)

    def url(self, name=""):
        return self._url._replace(path=f"/{name}").geturl()


def real_server():
    url = os.environ.get("BINHOUSE_TEST_CLICKHOUSE")
    return RealServer(url) if url else None


def any_server(stand_in):
    """To be entered: the server that BINHOUSE_TEST_CLICKHOUSE names, or else `stand_in`."""
    return nullcontext(real_server()) if real_server() else stand_in
