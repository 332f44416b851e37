"""An applier's end of a topic."""

import logging
import secrets
import threading
from collections import OrderedDict
from collections.abc import Generator, Iterator
from contextlib import closing

from changes.catalog import Catalog
from changes.errors import Fatal, Unavailable
from changes.kafka import records, tail, topics
from changes.kafka.address import parse
from changes.kafka.courier import Courier
from changes.kafka.envelope import Broken
from changes.kafka.partition import Partition
from changes.kafka.reader import Reader, Route, routed
from changes.kafka.requests import Request
from changes.messages import Commit, Joined, Message, Progress, Rewind
from changes.repairs import Repair
from changes.schema import Name

log = logging.getLogger(__name__)

_WAIT_MS = 250
_REASON_CHARACTERS = 1000


class KafkaSource:
    """With `start_over`, it joins at the last commit where it would otherwise have to stop."""

    def __init__(
        self,
        url: str,
        once: bool,
        start_over: bool = False,
        group: str = "binhouse",
        needs_config: bool = False,
    ) -> None:
        self._address = parse(url)
        self._once = once
        self._start_over = start_over
        self._needs_config = needs_config
        self._courier = Courier(self._address, self._address.group or group)
        self._lock = threading.Lock()
        # By checksum, from the last commit that was acknowledged to the last that was read.
        self._commits: OrderedDict[int, Progress] = OrderedDict()

    def close(self) -> None:
        self._courier.close()

    def read(self, after: Progress | None) -> Iterator[Message | None]:
        self._forget_commits()
        catalog = committed = after.catalog if after else Catalog()
        uncommitted = False
        with closing(self._connect(after)) as partition:
            for message in self._messages(partition, after):
                match message:
                    case Catalog():
                        catalog = message
                    case Joined():
                        catalog = message.catalog
                        # No table of this catalog is of use, so it is never too new to ask by.
                        self._forget_commits()
                    case Rewind() if not uncommitted:
                        continue
                    case Rewind():
                        catalog = committed
                    case Commit():
                        if self._needs_config and not catalog.config:
                            raise Fatal(
                                "Table settings take effect in capture, and this topic was filled"
                                " with none. Give --config to the sync that reads MySQL."
                            )
                        committed = catalog
                        self._remember(Progress(message, catalog))
                if message is not None:
                    uncommitted = not isinstance(message, Commit | Rewind)
                yield message

    def acknowledge(self, commit: Commit) -> None:
        """The target has made this commit durable."""
        checksum = commit.route.get("checksum")
        with self._lock:
            if checksum not in self._commits:
                return
            while next(iter(self._commits)) != checksum:
                self._commits.popitem(last=False)
        self._courier.report(commit.route["offset"] + 1)

    def request_copy(self, name: Name, reason: str) -> None:
        # Not by the last catalog that was read: that may already have the copy which is asked for.
        known = self._acknowledged()
        if known and (table := known.catalog.followed.get(name)):
            self._courier.ask(Request(_origin(known), table.stored, reason[:_REASON_CHARACTERS]))

    def request_repair(self, repair: Repair) -> None:
        if known := self._acknowledged():
            reason = "some rows differ"
            self._courier.ask(
                Request(_origin(known), repair.stored, reason, repair.token, repair.packed_keys)
            )

    def _acknowledged(self) -> Progress | None:
        with self._lock:
            return next(iter(self._commits.values()), None)

    def _remember(self, progress: Progress) -> None:
        with self._lock:
            self._commits[progress.commit.route["checksum"]] = progress

    def _forget_commits(self) -> None:
        with self._lock:
            self._commits.clear()

    def _connect(self, after: Progress | None) -> Partition:
        name = self._address.topic
        topic = topics.find(self._address, name)
        if topic is None and after and not self._start_over:
            raise self._stop(Broken("it does not exist, so it was deleted or its name is wrong"))
        if topic is None:
            raise Unavailable(f"Topic {name} does not exist yet. Capture creates it.")
        topics.checked_retention(self._address, name)
        return Partition(self._address, topic)

    def _stop(self, error: Broken) -> Fatal:
        return Fatal(
            f"Cannot go on with topic {self._address.topic}: {error}. To have every table copied"
            " again, run: binhouse sync FROM TO --start-over"
        )

    def _messages(self, partition: Partition, after: Progress | None) -> Iterator[Message | None]:
        opening = self._open(partition, after)
        fork = after.commit.route.get("fork", "") if after else ""
        while True:
            try:
                route = yield from opening
                yield from self._follow(partition, route)
                return
            except Broken as error:
                if not self._start_over:
                    raise self._stop(error) from error
                log.warning("Starting over with topic %s: %s.", self._address.topic, error)
                if error.forked:
                    fork = f"+{secrets.token_hex(4)}"
                opening = _join(partition, error.offset, fork)
            yield Rewind()

    def _open(
        self, partition: Partition, after: Progress | None
    ) -> Generator[Message, None, Route]:
        if after:
            route = _resume(partition, after.commit)
            self._remember(after)
            self.acknowledge(after.commit)
            return route
        if partition.bounds()[0]:
            return (yield from _join(partition, 0, fork=""))
        return Route(str(partition.topic.id), offset=-1, checksum=0)

    def _follow(self, partition: Partition, after: Route) -> Iterator[Message | None]:
        reader, offset = Reader(after), after.offset + 1
        if self._once:
            end = partition.bounds()[1]
            commit = tail.survey(partition, offset, end).commit
            last = commit[-1].offset if commit else -1
            # The tail is read too, as a record there that cannot be read may have been a commit.
            for entry in partition.forward(offset, end):
                record = records.unpack(*entry)
                if (message := reader.take(record)) and record.offset <= last:
                    yield message
            return
        while True:
            entries, end = partition.fetch(offset, _WAIT_MS)
            for entry in entries:
                offset = entry.offset + 1
                if message := reader.take(records.unpack(*entry)):
                    yield message
            if not entries or offset >= end:
                yield None


def _origin(progress: Progress) -> str:
    return progress.commit.origin.removesuffix(progress.commit.route["fork"])


def _resume(partition: Partition, commit: Commit) -> Route:
    """Check that what follows this commit is still there."""
    if commit.route.keys() != set(Route._fields):
        raise Broken("the target was not filled from it")
    route = Route(**commit.route)
    if route.topic_id != str(partition.topic.id):
        raise Broken("the target was filled from another topic, or it was deleted and made again")
    start, end = partition.bounds()
    if route.offset + 1 < start:
        raise Broken(
            f"the target needs offset {route.offset + 1}, and retention has removed all before"
            f" {start}"
        )
    if route.offset >= start:
        found = tail.readable(partition.forward(route.offset, min(route.offset + 1, end)))
        if [record.checksum for record in found] != [route.checksum]:
            problem = f"Kafka has lost the target's last commit, at offset {route.offset}"
            raise Broken(problem, forked=True)
    return route


def _join(partition: Partition, earliest: int, fork: str) -> Generator[Message, None, Route]:
    start, end = partition.bounds()
    found = tail.survey(partition, max(start, earliest), end)
    if not (progress := tail.progress(partition, start, found)):
        raise Unavailable(
            f"Topic {partition.topic.name} has no commit to join at from offset"
            f" {max(start, earliest)} on. Capture writes one when it runs."
        )
    commit = routed(progress.commit, found.commit[-1], str(partition.topic.id), fork)
    yield Joined(progress.catalog)
    yield commit
    return Route(**commit.route)
