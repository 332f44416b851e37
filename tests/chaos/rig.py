"""One route from a new database to a new store, under load and watched."""

import random
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from binhouse.query import site_of
from changes.errors import Fatal, Unavailable
from storage import requests
from tests.chaos import traps
from tests.chaos.proxy import Proxy
from tests.chaos.witness import Witness
from tests.chaos.workload import Workload
from tests.support.clickhouse_servers import Front, new_name
from tests.support.compare import differences
from tests.support.databases import fresh_database
from tests.support.kafka_broker import KafkaBroker
from tests.support.service import Sync

ROUTES = ("direct", "kafka", "http")
PATIENCE = 100
"""Only a hang should reach this."""


class _BrokerBehindProxy(KafkaBroker):
    def _defaults(self):
        settings = super()._defaults()
        proxied = f"127.0.0.1:{self.proxy.port}"
        advertised = settings["advertised.listeners"].replace(self.address, proxied)
        return settings | {"advertised.listeners": advertised}


class Servers(ExitStack):
    """Each is started when it is first needed. `small_disk` is a folder that can be filled."""

    def __init__(self, mysql, small_disk=None):
        super().__init__()
        self.mysql, self.small_disk = mysql, small_disk

    @cached_property
    def broker(self):
        broker = _BrokerBehindProxy()
        broker.proxy = self.enter_context(Proxy(broker))
        return self.enter_context(broker)

    @cached_property
    def front(self):
        return self.enter_context(Front())


class Rig:
    """`capture` reads MySQL and `applier` writes the store. Without Kafka they are one process."""

    def __init__(self, servers, route, seed, without_recovery=False):
        self.servers, self.route, self.chance = servers, route, random.Random(seed)
        self._seed, self._without_recovery = seed, without_recovery
        self.traps = {}
        """The file that arms each process."""

    @contextmanager
    def running(self):
        mysql = self.servers.mysql
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.database = stack.enter_context(fresh_database(mysql))
            self.proxy = stack.enter_context(Proxy(mysql))
            self.workload = stack.enter_context(Workload(mysql, self.database, self._seed))
            self.source, self.target = self.proxy.url(self.database), self._new_target(stack)
            if self.route == "kafka":
                topic = f"kafka://127.0.0.1:{self.servers.broker.proxy.port}/{self.database}"
                self.capture = stack.enter_context(self._sync("capture", self.source, topic))
                self.applier = stack.enter_context(self._sync("applier", topic, self.target))
            else:
                sync = self._sync("sync", self.source, self.target)
                self.capture = self.applier = stack.enter_context(sync)
            witness = Witness(self.target, self.database, self.workload)
            self.witness = stack.enter_context(witness)
            yield self

    def wait_until(self, ready, what, dying=None, meanwhile=None):
        """Fails at a wrong read, and if a process other than `dying` exits."""
        deadline = time.monotonic() + PATIENCE
        next_time = 0
        while not ready():
            if failure := self.witness.failure or self.workload.failure:
                raise failure
            for sync in self.traps.keys() - {dying}:
                assert sync.process.poll() is None, f"sync exited while waiting for {what}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            if meanwhile and time.monotonic() > next_time:
                meanwhile()
                next_time = time.monotonic() + 1.5
            time.sleep(0.02)

    def provoke_until(self, ready, what, change, dying=None):
        """Repeats a change, each time that every view is past the last: they must not pile up."""
        last = None

        def again():
            nonlocal last
            if change and (last is None or self.is_past(last)):
                self.purge() if change == "purge" else self.workload.change(change)
                last = self.workload.committed + 1
            return ready()

        self.wait_until(again, what, dying)

    def purge(self):
        """Asks for one, as `binhouse purge` does, unless one is under way."""
        site = site_of(str(self.target))
        with suppress(Fatal, Unavailable):
            if not self.witness.query(requests.select_open(site, "token")):
                self.witness.query(requests.ask_purge(site, ())[1])

    def is_past(self, transaction):
        return min(self.witness.seen.values()) > transaction

    def await_fresh_read(self):
        """Until a reader sees a transaction that had yet to commit at the call."""
        last = self.workload.committed
        self.wait_until(lambda: self.witness.seen["ledger"] > last, "recovery")
        self.workload.uses_xa, self.witness.allows_errors = True, False

    def await_equality(self):
        """Stops the load. Every table, column and value must then come to equal MySQL's."""
        self.workload.stop()
        found = []

        def equal():
            try:
                found[:] = differences(self.servers.mysql, self.database, self.witness.query)
            except (Fatal, Unavailable) as error:  # A view is being replaced.
                found[:] = [str(error)]
            if found:
                time.sleep(0.3)
            return not found

        try:
            self.wait_until(equal, "the views to equal MySQL")
        except AssertionError as error:
            error.add_note("\n".join(found))
            raise

    def _new_target(self, stack):
        if self.route == "http":
            return self.servers.front.url(new_name())
        disk = stack.enter_context(tempfile.TemporaryDirectory(dir=self.servers.small_disk))
        return Path(disk, "store")

    def _sync(self, role, source, target):
        file = self._folder / role
        install = partial(traps.install, file, self._seed, self._without_recovery)
        sync = Sync(source, target, prepare=install)
        self.traps[sync] = file
        return sync
