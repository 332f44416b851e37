"""Finds the servers that an address stands for, and the shard that each belongs to."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing

from changes.errors import Fatal, Unavailable
from storage import sql
from storage.server.address import Address, Host
from storage.server.node import Node
from storage.server.shard import Shard
from storage.server.survey import prepare


class Topology:
    def __init__(self, address: Address) -> None:
        self._address = address
        self.hosts = list(address.hosts)
        """Those of the address. If it has only one, then also the others that its cluster has."""

    def connect(self, stack: ExitStack) -> list[Shard]:
        """In the order of their names, which decides where a row goes."""
        cluster = self._address.cluster
        if not cluster:
            return [Shard("", 1, {self.open(self.hosts[0], stack): ""})]
        self._silent: list[str] = []
        sizes: Counter[int] = Counter()
        members: dict[tuple[int, str], dict[str, Node]] = defaultdict(dict)
        for node in self._answering(stack):
            sizes, number = self._place(node)
            macros = dict(node.rows("SELECT macro, substitution FROM system.macros"))
            if not (macros.get(b"shard") and macros.get(b"replica")):
                raise Fatal(f"ClickHouse at {node.host} needs the macros shard and replica.")
            shard, replica = macros[b"shard"].decode(), macros[b"replica"].decode()
            members[number, shard].setdefault(replica, node)
        if any(len(set(column)) < len(members) for column in zip(*members, strict=True)):
            raise Fatal(
                f"The macro shard must be the same within each shard of the cluster {cluster},"
                " and differ between them. Correct it in the servers' configuration."
            )
        self._check_reach(sizes, {number: len(nodes) for (number, _), nodes in members.items()})
        shards = [
            Shard(name, sizes[number], {node: replica for replica, node in nodes.items()})
            for (number, name), nodes in members.items()
        ]
        return sorted(shards, key=lambda shard: shard.name)

    def open(self, host: Host, stack: ExitStack) -> Node:
        node = stack.enter_context(closing(Node(self._address, host)))
        prepare(node)
        return node

    def _answering(self, stack: ExitStack) -> Iterator[Node]:
        for host in self.hosts:  # The list may grow meanwhile.
            try:
                yield self.open(host, stack)
            except Unavailable as error:
                self._silent.append(str(error))

    def _place(self, node: Node) -> tuple[Counter[int], int]:
        """The number of replicas in each shard, and the number of this server's shard."""
        cluster = self._address.cluster
        listed = node.rows(
            "SELECT shard_num, host_name, is_local FROM system.clusters"
            f" WHERE cluster = {sql.text(cluster)}"
        )
        own = {number for number, _, is_local in listed if is_local}
        if len(own) != 1:
            raise Fatal(
                f"ClickHouse at {node.host} must be in exactly one shard of a cluster named"
                f" {cluster}, and is in {len(own)}. See: SELECT * FROM system.clusters"
            )
        if len(self.hosts) == 1:
            others = (Host(name.decode(), node.host.port) for _, name, local in listed if not local)
            self.hosts += dict.fromkeys(others).keys() - {node.host}
        return Counter(number for number, _, _ in listed), own.pop()

    def _check_reach(self, sizes: Counter[int], reached: dict[int, int]) -> None:
        short = [number for number, size in sizes.items() if reached.get(number, 0) <= size // 2]
        if self._silent and (short or not sizes):
            shard = f"Too few replicas of shard {short[0]} answer. " if short else ""
            raise Unavailable(shard + self._silent[0])
        if not self._silent and reached != sizes:
            raise Fatal(
                f"The address reaches {sum(reached.values())} of the {sizes.total()} servers of"
                f" the cluster {self._address.cluster}. List all: host:port,host:port. Each in a"
                " shard needs its own value of the macro replica."
            )
