"""Find a topic, create it, and check that it can carry a stream."""

import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from kafka import errors
from kafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from kafka.protocol.metadata import MetadataRequest

from changes.errors import Fatal, Unavailable
from changes.kafka.address import Address, Broker
from changes.kafka.connection import BROKER_TIMEOUT_MS, Connection, ask_any, check

BATCH_BYTES = 1_000_000
"""The most that is sent at once. A stock broker takes 1,048,588."""

_TOPIC_RESOURCE = 2
_SETTINGS = ("cleanup.policy", "max.message.bytes", "retention.ms", "retention.bytes")
_CREATION_SECONDS = 10


@dataclass(frozen=True)
class Topic:
    name: str
    id: UUID | None
    """Differs once the topic is deleted and made again. Brokers before 2.8 have none."""
    leader: Broker
    leader_epoch: int


@dataclass(frozen=True)
class Retention:
    """Infinite where the topic has no limit."""

    seconds: float
    bytes: float


def find(address: Address, name: str) -> Topic | None:
    return _topic(_metadata(address, name), name)


def find_or_create(address: Address, name: str) -> Topic:
    cluster = _metadata(address, name)
    if cluster.topics[0].error_code == errors.UnknownTopicOrPartitionError.errno:
        _create(address, name, cluster)
        # Brokers hear of a new topic a moment after the controller has answered.
        deadline = time.monotonic() + _CREATION_SECONDS
        while not _has_leader(cluster := _metadata(address, name)) and time.monotonic() < deadline:
            time.sleep(0.02)
    if not (topic := _topic(cluster, name)):
        raise Unavailable(f"Topic {name} was created, but has not appeared yet.")
    return topic


def checked_retention(address: Address, name: str) -> Retention:
    """Refuses a topic whose settings would lose or reject records."""
    resource = DescribeConfigsRequest.DescribeConfigsResource(
        resource_type=_TOPIC_RESOURCE, resource_name=name, configuration_keys=list(_SETTINGS)
    )
    [result] = ask_any(address, DescribeConfigsRequest(resources=[resource])).results
    check(result.error_code, f"show the settings of topic {name}", result.error_message)
    settings = {setting.name: setting.value for setting in result.configs}
    alter = f"Run: kafka-configs.sh --alter --topic {name} --add-config"
    if "compact" in settings.get("cleanup.policy", ""):
        raise Fatal(
            f"Topic {name} is compacted, which drops changes. {alter} cleanup.policy=delete"
        )
    if int(settings.get("max.message.bytes", BATCH_BYTES)) < BATCH_BYTES:
        raise Fatal(f"Topic {name} takes only small records. {alter} max.message.bytes=1048588")
    milliseconds, size = (
        limit if (limit := int(settings.get(setting, -1))) >= 0 else float("inf")
        for setting in ("retention.ms", "retention.bytes")
    )
    return Retention(milliseconds / 1000, size)


def _metadata(address: Address, name: str) -> Any:
    topics = [MetadataRequest.MetadataRequestTopic(name=name)]
    return ask_any(address, MetadataRequest(topics=topics, allow_auto_topic_creation=False))


def _brokers(cluster: Any) -> dict[int, Broker]:
    return {broker.node_id: Broker(broker.host, broker.port) for broker in cluster.brokers}


def _has_leader(cluster: Any) -> bool:
    return any(part.leader_id in _brokers(cluster) for part in cluster.topics[0].partitions)


def _topic(cluster: Any, name: str) -> Topic | None:
    [topic] = cluster.topics
    if topic.error_code == errors.UnknownTopicOrPartitionError.errno:
        return None
    check(topic.error_code, f"describe topic {name}")
    if len(topic.partitions) > 1:
        raise Fatal(
            f"Topic {name} has {len(topic.partitions)} partitions, and order is kept only within"
            " one. Name a topic that does not exist yet, or create it with --partitions 1."
        )
    if not _has_leader(cluster):
        raise Unavailable(f"Topic {name} has no leader at present.")
    [partition] = topic.partitions
    return Topic(
        name, topic.topic_id, _brokers(cluster)[partition.leader_id], partition.leader_epoch
    )


def _create(address: Address, name: str, cluster: Any) -> None:
    brokers = _brokers(cluster)
    if cluster.controller_id not in brokers:
        raise Unavailable("Kafka has no controller at present.")
    replicas = min(3, len(brokers))
    settings = {
        "cleanup.policy": "delete",
        "compression.type": "producer",
        "max.message.bytes": "1048588",
        "min.insync.replicas": str(min(2, replicas)),
        "unclean.leader.election.enable": "false",
    }
    if replicas == 1:
        # Kafka counts on replicas in place of fsync. A lone broker has only its disk.
        settings["flush.messages"] = "1"
    creatable = CreateTopicsRequest.CreatableTopic
    topic = creatable(
        name=name,
        num_partitions=1,
        replication_factor=replicas,
        assignments=[],
        configs=[creatable.CreatableTopicConfig(name=k, value=v) for k, v in settings.items()],
    )
    with closing(Connection(address, brokers[cluster.controller_id])) as controller:
        request = CreateTopicsRequest(topics=[topic], timeout_ms=BROKER_TIMEOUT_MS)
        [result] = controller.ask(request).topics
    if result.error_code != errors.TopicAlreadyExistsError.errno:
        try:
            check(result.error_code, f"create topic {name}", result.error_message)
        except Fatal as error:
            raise Fatal(f"{error} Or create it yourself, with one partition.") from None
