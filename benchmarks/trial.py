"""What the command line settles for each thing that is measured."""

from dataclasses import dataclass

from benchmarks.results import Sample
from binhouse.demo.mysql_server import MySQLServer


@dataclass(frozen=True)
class Trial:
    name: str
    server: MySQLServer
    scale: float
    rounds: int
    with_peers: bool

    def sample(self, contender: str) -> Sample:
        return Sample(self.name, contender, self.scale)
