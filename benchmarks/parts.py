"""The parts that can be chosen by name. Those that need the same backlog share it."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from benchmarks import features
from benchmarks.contender import Contender
from benchmarks.first_copy import first_copy
from benchmarks.latency import commit_to_visible
from benchmarks.ours import Direct, ThroughKafka
from benchmarks.peers.debezium import Debezium
from benchmarks.peers.rivet import Rivet
from benchmarks.reads import reads
from benchmarks.results import Sample
from benchmarks.service import at_rest
from benchmarks.trial import Trial
from benchmarks.workload import Workload
from benchmarks.workloads import WORKLOADS

PEERS = ("rivet", "Debezium", "mysql()", "mysql_ch_replicator")

BACKLOGS = {
    "bulk": "1,000-row transactions",
    "single": "One-row transactions",
    "sysbench": "sysbench, 16 tables",
    "json": "JSON-heavy rows",
    "wide": "200 columns",
    "charsets": "latin1 and gbk text",
    "blobs": "100 KB blobs",
    "compressed": "Compressed binlog",
}
THROUGH_KAFKA = ("bulk", "single")

OTHER_TRIALS: dict[str, Callable[[Trial], Iterable[Sample]]] = {
    "copy": first_copy,
    "latency": commit_to_visible,
    "reads": reads,
    "idle": at_rest,
}


class Feature(NamedTuple):
    title: str
    workload: str
    kind: type[Contender]


FEATURES = {
    "plain": Feature("None, for comparison", "bulk", Direct),
    "cascades": Feature("Cascades", "cascades", Direct),
    "keyless": Feature("A table with no key", "keyless", Direct),
    "minimal": Feature("MINIMAL row images", "minimal", Direct),
    "masks": Feature("A masked column", "bulk", features.Masked),
    "filters": Feature("A row filter", "bulk", features.Filtered),
    "history": Feature("History", "bulk", features.WithHistory),
    "rollups": Feature("A rollup", "bulk", features.WithRollup),
    "http": Feature("Over HTTP", "bulk", features.OverHttp),
    "tls": Feature("TLS to MySQL", "bulk", features.OverTls),
    "purge": Feature("`purge`", "bulk", features.Purging),
    "verify": Feature("`verify`", "bulk", features.Verifying),
    "verify-text-key": Feature("`verify`, text in the key", "text-key", features.Verifying),
    "verify-keyless": Feature("`verify`, no key", "keyless", features.Verifying),
}
SIZES = {"small": 0.05, "large": 0.5}
"""Of a feature's backlog, as shares of its workload's."""

GROUPS = {"backlogs": list(BACKLOGS), "features": list(FEATURES)}
PARTS = [*BACKLOGS, "kafka", "tables", *OTHER_TRIALS, *FEATURES]


class Race(NamedTuple):
    workload: Workload
    kinds: dict[str, type[Contender]]


def races(parts: Collection[str], with_peers: bool) -> dict[str, Race]:
    """By the names of their trials."""
    planned: dict[str, Race] = {}

    def enter(name: str, kind: type[Contender], workload: str, size: str = "") -> None:
        if with_peers or name not in PEERS:
            race = Race(WORKLOADS[workload].scaled(SIZES.get(size, 1)), {})
            planned.setdefault(trial_name(workload, size), race).kinds[name] = kind

    for part in parts:
        if part in BACKLOGS:
            enter("binhouse", Direct, part)
            enter("rivet", Rivet, part)
            enter("Debezium", Debezium, part)
        elif part == "kafka":
            for workload in THROUGH_KAFKA:
                enter("binhouse through Kafka", ThroughKafka, workload)
                enter("Debezium", Debezium, workload)
        elif part == "tables":
            enter("binhouse", Direct, "bulk")
            enter("binhouse", Direct, "tables")
        elif part in FEATURES:
            for size in SIZES:
                enter(part, FEATURES[part].kind, FEATURES[part].workload, size)
    return planned


def trial_name(workload: str, size: str) -> str:
    return f"{workload}, {size}" if size else workload
