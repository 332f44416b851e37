"""A real Apache Kafka broker on loopback that is thrown away after use."""

import base64
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from binhouse.demo.child import Child, free_port
from tests.support import maven

ARTIFACTS = ("org.apache.kafka:kafka_2.13:4.1.1", "org.slf4j:slf4j-simple:1.7.36")


class KafkaBroker:
    """One KRaft node, both broker and controller.

    `properties` are added to its server.properties and win over those set here. The listener on
    `port` is named CLIENT, and brokers use another, so `listener.security.protocol.map` can put
    TLS or SASL on CLIENT alone. `format_options` go to `kafka-storage format`, such as
    `--add-scram`.
    """

    def __init__(self, properties=None, format_options=()):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._properties = properties or {}
        self._format_options = format_options
        self._child = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="binhouse-kafka-"))
        self._config = self.folder / "server.properties"
        try:
            settings = self._defaults() | self._properties
            self._config.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            self._format()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def start(self):
        """Start again after `kill`, with the same data and port."""
        log = self.folder / "kafka.log"
        log.unlink(missing_ok=True)
        child = self._child = Child([*_java(), "kafka.Kafka", self._config], log)
        child.wait_until(lambda: "Kafka Server started" in child.output(), "Kafka to start")

    def kill(self):
        if self._child:
            self._child.kill()

    def _defaults(self):
        internal, controller = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        return {
            "node.id": 1,
            "process.roles": "broker,controller",
            "log.dirs": self.folder / "data",
            "listeners": f"CLIENT://{self.address},INTERNAL://{internal},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENT://{self.address},INTERNAL://{internal}",
            "listener.security.protocol.map": (
                "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "inter.broker.listener.name": "INTERNAL",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            # Kafka's own topics expect three brokers, and have 50 partitions each.
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 << 20,  # The default is a quarter of the heap.
            # After a kill, the new broker is refused until the old one's session has expired.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
        }

    def _format(self):
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).rstrip(b"=").decode()
        options = [f"--config={self._config}", f"--cluster-id={cluster}", *self._format_options]
        command = [*_java(), "kafka.tools.StorageTool", "format", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def _java():
    # The optimising compiler and a parallel collector cost more than they give on a short run.
    light = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    return [maven.java(), *light, "-cp", maven.classpath(*ARTIFACTS)]
