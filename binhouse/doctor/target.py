"""Whether a folder, a server or a topic can take the mirror."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.filesize import decimal

from binhouse import folder, targets
from binhouse.doctor.findings import Findings
from binhouse.query import open_reader, site_of
from binhouse.standing import as_engine
from binhouse.watch.surveys import last_in_topic
from changes.catalog import Catalog
from changes.errors import Fatal, InUse
from changes.messages import Progress
from storage import books
from storage.holdings import Holdings
from storage.server import address
from storage.site import Site
from views.keeper import ViewKeeper

TARGET, KAFKA = "target", "Kafka"

_LEAST_FREE_BYTES = 10**9
_SHORTEST_RETENTION, _ADVISED_RETENTION = 86_400, 7 * 86_400


def examine_topic(url: str, findings: Findings) -> Progress | None:
    from changes.kafka import topics
    from changes.kafka.address import parse

    place = parse(url)
    if topics.find(place, place.topic) is None:
        findings.ok(KAFKA, f"It answers. Capture will create the topic {place.topic}.")
        return None
    with findings.checking(KAFKA):
        if (seconds := topics.checked_retention(place, place.topic).seconds) < _SHORTEST_RETENTION:
            findings.warning(
                KAFKA,
                f"The topic keeps changes for {seconds / 3600:.2g} hours, and an applier that stops"
                " for longer has to start over. Run: kafka-configs.sh --alter --topic"
                f" {place.topic} --add-config retention.ms={_ADVISED_RETENTION * 1000}",
            )
        findings.ok(KAFKA, f"The topic {place.topic} can carry the stream.")
    return last_in_topic(url)


def examine_store(
    target: str, catalog: Catalog, findings: Findings
) -> tuple[Site, Progress | None]:
    try:
        targets.check_for_sync(target)
    except InUse:
        findings.ok(TARGET, "A sync is writing to it.")
    site = _examine_server(target) if "://" in target else _examine_folder(Path(target), findings)
    if "://" not in target and not folder.is_store(Path(target)):
        findings.ok(TARGET, "sync will make a store there.")
        return site, None
    with open_reader(target) as read:
        engine = as_engine(read, site_of(target))
        with findings.checking(TARGET):
            views = ViewKeeper(engine)
            views.reload()
            views.check(Holdings(catalog))
        last = books.read_last(engine)
    findings.ok(TARGET, "It has a store." if last else "It answers, and has no store yet.")
    return site, Progress(last.commit, last.holdings.catalog) if last else None


def _examine_folder(path: Path, findings: Findings) -> Site:
    nearest = next(place for place in (path.resolve(), *path.resolve().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise Fatal(f"This user cannot write in {nearest}. Name a folder that it can write.")
    if (free := shutil.disk_usage(nearest).free) < _LEAST_FREE_BYTES:
        findings.warning(TARGET, f"Its disk has only {decimal(free)} free.")
    return Site()


def _examine_server(target: str) -> Site:
    """The first steps of a writer, which only read."""
    from storage.server import survey
    from storage.server.topology import Topology

    with ExitStack() as stack:
        shards = Topology(address.parse(target)).connect(stack)
        replicated = any(shard.size > 1 for shard in shards)
        site = replace(site_of(target), shards=len(shards), replicated=replicated)
        nodes = [node for shard in shards for node in shard.nodes]
        return survey.survey(nodes, site, [shard.name for shard in shards if shard.name])
