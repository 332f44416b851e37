"""Addresses, TLS, SASL and access rights."""

import logging
import time
import traceback
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient, admin

from binhouse.demo.child import free_port
from changes.errors import Fatal, Unavailable
from changes.kafka.address import Broker, parse
from changes.kafka.source import KafkaSource
from changes.kafka.target import KafkaTarget
from tests.support.certificates import self_signed
from tests.support.kafka_broker import KafkaBroker
from tests.support.kafka_streams import ORDERS, catalog, commit, eventually, send, unrouted

PASSWORD, QUOTED = "s3cret@/?%x", "s3cret%40%2F%3F%25x"
START = [catalog(), commit(1)]


def test_an_address_has_brokers_a_login_and_options():
    address = parse(f"kafka://me:{QUOTED}@one:1,[::1]:2,three/a.b-c?sasl=plain&tls=true&group=g")
    assert address.brokers == (Broker("one", 1), Broker("::1", 2), Broker("three", 9092))
    assert (address.topic, address.group, address.login.password) == ("a.b-c", "g", PASSWORD)
    assert address.tls.check_hostname
    assert "s3cret" not in repr(address)


def test_the_password_comes_from_the_address_or_else_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("BINHOUSE_KAFKA_PASSWORD", QUOTED)
    assert parse("kafka://me@host/t").login.password == QUOTED
    assert parse("kafka://me:own@host/t").login.password == "own"
    assert parse("kafka://host/t").login is None
    monkeypatch.delenv("BINHOUSE_KAFKA_PASSWORD")
    monkeypatch.setenv("BINHOUSE_KAFKA_PASSWORD_FILE", str(tmp_path / "secret"))
    (tmp_path / "secret").write_text(f"{PASSWORD}\n")
    assert parse("kafka://me@host/t").login.password == PASSWORD
    (tmp_path / "secret").write_bytes(b"\xe9")
    with pytest.raises(Fatal, match="must be UTF-8"):
        parse("kafka://me@host/t")


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("kafka://me:s3cret@host:1", "looks like"),
        ("kafka://me:s3cret/x@host:1/t", "%2F"),
        ("kafka://me:1/s3cret?x@host:1/t", "%2F"),
        ("kafka://me:s3cret/t", "host:port"),
        ("kafka://me:s3cret@host:99999/t", "host:port"),
        ("kafka://me:s3cret@host:1/", "topic's name"),
        ("kafka://me:s3cret@host:1/a/b", "topic's name"),
        ("kafka://me@host:1/t", "password"),
        ("kafka://host:1/t?sasl=plain", "password"),
        ("kafka://host:1/t?password=s3cret", "unknown option"),
        ("kafka://me:s3cret@host:1/t?sasl=gssapi", "scram-sha-512"),
        ("kafka://me:s3cret@host:1/t?tls=yes", "true or false"),
        ("kafka://me:s3cret@host:1/t?tls=false&tls_ca=ca.pem", "true or false"),
        ("kafka://me:s3cret@host:1/t?tls_ca=missing.pem", "missing.pem"),
        ("kafka://me:s3cret@host:1/t?tls_key=key.pem", "tls_cert"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(url, fix):
    with pytest.raises(Fatal, match=fix) as refusal:
        parse(url)
    assert "s3cret" not in str(refusal.value)


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """One broker, with a listener for each way of connecting."""
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("broker", "client"):
        self_signed(folder, name)
    protocols = {"both": "SASL_SSL", "sasl": "SASL_PLAINTEXT", "mutual": "SSL", "open": "PLAINTEXT"}
    at = {name: f"127.0.0.1:{free_port()}" for name in (*protocols, "controller")}
    listeners = ",".join(f"{name}://{at[name]}" for name in protocols)
    modules = "org.apache.kafka.common.security"
    users = " ".join(f'user_{user}="{PASSWORD}"' for user in ("root", "capture", "apply"))
    plain = f"{modules}.plain.PlainLoginModule required {users};"
    scram = f"{modules}.scram.ScramLoginModule required;"
    settings = {
        "listeners": f"{listeners},CONTROLLER://{at['controller']}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": ",".join(
            f"{name}:{kind}" for name, kind in (protocols | {"CONTROLLER": "PLAINTEXT"}).items()
        ),
        "inter.broker.listener.name": "open",
        "controller.quorum.voters": f"1@{at['controller']}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.both.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.both.plain.sasl.jaas.config": plain,
        "listener.name.both.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.both.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": plain,
        "listener.name.sasl.plain.connections.max.reauth.ms": 3000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:root;User:CN=client",
    }
    logins = [f"--add-scram=SCRAM-SHA-{n}=[name=root,password={PASSWORD}]" for n in (256, 512)]
    with KafkaBroker(settings, logins):
        yield SimpleNamespace(**at, folder=folder, ca=f"tls_ca={folder}/broker.crt")


def url(secure, pattern):
    login = f"root:{QUOTED}@"
    return "kafka://" + pattern.format(**vars(secure), root=login, t=uuid.uuid4().hex)


@pytest.mark.parametrize(
    "pattern",
    [
        "{root}{both}/{t}?{ca}",
        "{root}{both}/{t}?{ca}&sasl=scram-sha-256",
        "{root}{both}/{t}?{ca}&sasl=plain",
        "{root}{sasl}/{t}?sasl=plain",
        "{mutual}/{t}?{ca}&tls_cert={folder}/client.crt&tls_key={folder}/client.key",
    ],
)
def test_a_stream_passes_through(secure, pattern, caplog):
    caplog.set_level(logging.DEBUG)
    address = url(secure, pattern)
    with closing(KafkaTarget(address)) as target, closing(KafkaSource(address, True)) as source:
        target.recover()
        send(target, *START)
        assert unrouted(source.read(None)) == START
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("pattern", "fix"),
    [
        ("root:s3cret-wrong@{both}/{t}?{ca}", "Check the user, the password"),
        ("root:s3cret-wrong@{both}/{t}?{ca}&sasl=plain", "Check the user, the password"),
        ("{root}{sasl}/{t}", "it offers plain"),
        ("{sasl}/{t}", "needs a login"),
        ("{root}{open}/{t}", "takes no login"),
        ("{root}{both}/{t}", "tls=true"),
        ("{root}{both}/{t}?tls=true", "tls_ca=FILE"),
        ("{root}{both}/{t}?tls_ca={folder}/client.crt", "tls_ca=FILE"),
        ("{mutual}/{t}?{ca}", "tls_cert=FILE"),
        (f"apply:{QUOTED}@{{sasl}}/{{t}}?sasl=plain", "Grant this user"),
    ],
)
def test_a_wrong_way_in_is_fatal_and_names_the_fix(secure, pattern, fix):
    # A broker that refuses a handshake may hang up before its reason has been read.
    with closing(KafkaTarget(url(secure, pattern))) as target:
        with pytest.raises(Fatal, match=fix) as refusal:
            eventually(target.recover)
        shown = traceback.format_exception(refusal.value)
    assert "s3cret" not in "".join(shown)


def test_a_certificate_for_another_name_is_refused(secure):
    address = url(secure, "{root}{both}/{t}?{ca}").replace("127.0.0.1", "localhost")
    with closing(KafkaTarget(address)) as target, pytest.raises(Fatal, match="Hostname mismatch"):
        target.recover()


def test_tls_to_a_plain_port_gets_a_hint(secure):
    target = KafkaTarget(url(secure, "{open}/{t}?{ca}"))
    with closing(target), pytest.raises(Unavailable, match="Does this port use TLS"):
        target.recover()


def test_a_login_that_expires_is_renewed_unnoticed(secure):
    with closing(KafkaTarget(url(secure, "{root}{sasl}/{t}?sasl=plain"))) as target:
        target.recover()
        send(target, *START)
        time.sleep(3.2)
        send(target, commit(2))
        assert target.recover().commit == commit(2)


def test_the_rights_that_the_manual_lists_are_enough(secure, caplog):
    topic, requests = "granted", "granted.requests"
    rights = [
        ("capture", "TOPIC", topic, "READ WRITE DESCRIBE_CONFIGS CREATE"),
        ("capture", "TOPIC", requests, "READ CREATE"),
        ("apply", "TOPIC", topic, "READ DESCRIBE_CONFIGS"),
        ("apply", "TOPIC", requests, "WRITE"),
        ("apply", "GROUP", "lag", "READ"),
    ]
    acls = [
        admin.ACL(
            f"User:{user}",
            "*",
            admin.ACLOperation[operation],
            admin.ACLPermissionType.ALLOW,
            admin.ResourcePattern(admin.ResourceType[kind], name),
        )
        for user, kind, name, operations in rights
        for operation in operations.split()
    ]
    address = f"kafka://{{}}:{QUOTED}@{secure.sasl}/{topic}?sasl=plain&group=lag"
    everything = admin.ResourcePatternFilter(
        admin.ResourceType.ANY, None, admin.ACLResourcePatternType.ANY
    )
    any_acl = admin.ACLFilter(
        None, None, admin.ACLOperation.ANY, admin.ACLPermissionType.ANY, everything
    )
    with (
        KafkaAdminClient(bootstrap_servers=secure.open) as root,
        closing(KafkaTarget(address.format("capture"))) as target,
        closing(KafkaSource(address.format("apply"), once=True)) as source,
    ):
        root.create_acls(acls)
        eventually(lambda: len(root.describe_acls(any_acl)[0]) == len(acls))
        target.recover()
        send(target, *START)
        source.acknowledge(list(source.read(None))[-1])
        source.request_copy(ORDERS, "why")
        eventually(lambda: target.flush() or target.wanted_copies())
        eventually(lambda: "lag" in {group["group_id"] for group in root.list_groups()})
    assert "Grant" not in caplog.text
