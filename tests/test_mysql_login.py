"""The address, the password, TLS and grants."""

import traceback
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives import serialization as keys

from binhouse.demo.mysql_server import MySQLServer
from changes.errors import Fatal, Unavailable
from ingest.mysql.address import parse_address
from ingest.mysql.connection import Connection
from tests.support.certificates import self_signed
from tests.support.in_process import assert_catches_up, catch_up
from tests.support.mariadb_server import MariaDBServer
from tests.support.replication import open_diary, write_diary

PASSWORD = " pä/ss?#@%+w0rd "
FILE = "BINHOUSE_MYSQL_PASSWORD_FILE"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls+")
    (folder / "other").mkdir()
    for name in "server", "client", "other/ca", "other/client":
        self_signed((folder / name).parent, (folder / name).name)
    trusted = (folder / "server.crt").read_bytes() + (folder / "client.crt").read_bytes()
    (folder / "ca.crt").write_bytes(trusted)
    key = keys.load_pem_private_key((folder / "client.key").read_bytes(), None)
    locked = keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.BestAvailableEncryption(b"phrase")
    (folder / "locked.key").write_bytes(key.private_bytes(*locked))
    return folder


@pytest.fixture(
    scope="module", params=[MySQLServer, pytest.param(MariaDBServer, marks=pytest.mark.long)]
)
def server(request, files):
    names = {"ca": "ca.crt", "cert": "server.crt", "key": "server.key"}
    with request.param(
        options=[f"--ssl-{o}={files / name}" for o, name in names.items()]
    ) as started:
        open_diary(started)
        started.rows("CREATE USER odd IDENTIFIED BY %s", [PASSWORD])
        started.rows("CREATE USER certified IDENTIFIED BY 'reader' REQUIRE X509")
        started.rows("GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO certified")
        yield started


def url(server, options="", login="reader:reader", host="127.0.0.1"):
    return f"mysql://{login}@{host}:{server.port}/shop?{options}"


def is_encrypted(address):
    with Connection(parse_address(address)) as connection:
        return bool(connection.rows("SHOW STATUS LIKE 'Ssl_cipher'")[0][1])


@pytest.mark.parametrize(
    ("options", "host", "outcome"),
    [
        ("", "127.0.0.1", True),
        ("ssl-mode=disabled", "127.0.0.1", False),
        ("ssl-mode=REQUIRED", "localhost", True),
        ("ssl-mode=REQUIRED&ssl-ca={}/other/ca.crt", "localhost", True),
        ("ssl-ca={}/ca.crt", "localhost", True),
        ("ssl-ca={}/other/ca.crt", "127.0.0.1", "certificate verify failed"),
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.crt", "127.0.0.1", True),
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.crt", "localhost", "not valid for 'localhost'"),
        ("ssl-mode=VERIFY_IDENTITY", "127.0.0.1", "certificate verify failed"),
        ("ssl-mode=VERIFY_CA", "127.0.0.1", "Add ssl-ca"),
        ("ssl-mode=VERIFY_CA&ssl-ca=", "127.0.0.1", "no value for ssl-ca"),
        ("ssl-mode=on", "127.0.0.1", "must be one of"),
        ("sslmode=REQUIRED", "127.0.0.1", "unknown option"),
        ("ssl-ca={}/missing.crt", "127.0.0.1", "Cannot load the file in ssl-ca"),
        ("ssl-ca={}/client.key", "127.0.0.1", "Cannot load the file in ssl-ca"),
        ("ssl-key={}/client.key", "127.0.0.1", "Add ssl-cert"),
        ("ssl-cert={0}/client.crt&ssl-key={0}/locked.key", "127.0.0.1", "no passphrase"),
    ],
)
def test_tls_modes(server, files, options, host, outcome):
    address = url(server, options.format(files), host=host)
    if isinstance(outcome, bool):
        assert is_encrypted(address) == outcome
    else:
        with pytest.raises(Fatal, match=outcome):
            is_encrypted(address)


def test_a_client_certificate_on_a_server_that_requires_tls(server, files, tmp_path):
    def certified(folder):
        options = f"ssl-ca={files}/ca.crt&ssl-cert={folder}/client.crt&ssl-key={folder}/client.key"
        return url(server, options, "certified:reader")

    server.rows("SET GLOBAL require_secure_transport = ON")
    try:
        for _ in range(2):
            write_diary(server)
            assert_catches_up(server, "shop", tmp_path, certified(files))
        for address in url(server, "ssl-mode=DISABLED"), url(server, login="certified:reader"):
            with pytest.raises(Fatal, match="TLS"):
                is_encrypted(address)
        with pytest.raises((Fatal, Unavailable), match="ssl-cert"):
            is_encrypted(certified(files / "other"))
    finally:
        server.rows("SET GLOBAL require_secure_transport = OFF")


@pytest.mark.long
def test_a_server_without_tls(files):
    with MySQLServer(options=["--tls-version="]) as server:
        assert not is_encrypted(url(server))
        assert not is_encrypted(
            url(server, f"ssl-cert={files}/client.crt&ssl-key={files}/client.key")
        )
        for options in "ssl-mode=REQUIRED", f"ssl-ca={files}/ca.crt":
            with pytest.raises(Fatal, match="Cannot agree on TLS"):
                is_encrypted(url(server, options))


def test_a_first_login_without_tls(server):
    server.rows("FLUSH PRIVILEGES")  # Empties the cache of caching_sha2_password.
    assert not is_encrypted(url(server, "ssl-mode=DISABLED", f"odd:{quote(PASSWORD, safe='')}"))


@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_password_from_a_file(server, ending, encoding, tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes((PASSWORD + ending).encode(encoding))
    monkeypatch.setenv(FILE, str(tmp_path / "secret"))
    assert is_encrypted(url(server, login="odd"))
    assert is_encrypted(url(server, login="reader:reader")), "the address comes first"


def test_the_password_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("BINHOUSE_MYSQL_PASSWORD", PASSWORD)
    assert is_encrypted(url(server, login="odd"))
    monkeypatch.setenv(FILE, "secret")
    with pytest.raises(Fatal, match="Unset one"):
        parse_address(url(server, login="odd"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "No such file"), ("", "one line"), ("[client]\npassword=hunter2\n", "one line")],
)
def test_a_password_file_that_will_not_do(content, complaint, tmp_path, monkeypatch):
    if content is not None:
        (tmp_path / "hunter2").write_text(content)
    monkeypatch.setenv(FILE, str(tmp_path / "hunter2"))
    with pytest.raises(Fatal, match=complaint) as raised:
        parse_address("mysql://reader@127.0.0.1/shop")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2/x", "hunter2?x", "hunter2#x", "[hunter2]"]
)
def test_no_error_shows_the_password(server, password):
    with pytest.raises(Fatal) as raised:
        is_encrypted(url(server, login=f"reader:{password}"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_each_missing_grant_is_named_and_those_are_enough(server, tmp_path):
    server.rows("CREATE USER narrow IDENTIFIED BY 'narrow'")
    server.run(
        b"CREATE DATABASE crm; CREATE DATABASE orders; USE orders;"
        b"CREATE TABLE crm.customer (id INT PRIMARY KEY); INSERT INTO crm.customer VALUES (1), (2);"
        b"CREATE TABLE sale (id INT PRIMARY KEY, customer INT,"
        b" FOREIGN KEY (customer) REFERENCES crm.customer (id) ON DELETE CASCADE);"
        b"CREATE TABLE line (sale INT, FOREIGN KEY (sale) REFERENCES sale (id) ON DELETE CASCADE);"
        b"CREATE TABLE note (n INT) ENGINE = MyISAM;"
        b"INSERT INTO sale VALUES (1, 1), (2, 2); INSERT INTO line VALUES (1), (2), (2)"
    )
    address = f"mysql://narrow:narrow@127.0.0.1:{server.port}/orders"
    granted = []
    for _ in range(4):
        try:
            reasons = list(catch_up(address, tmp_path).values())
        except Fatal as error:
            reasons = [str(error)]
        for grant in {"GRANT" + reason.partition("GRANT")[2].rstrip(")") for reason in reasons}:
            server.rows(grant)
            granted.append(grant.partition(" TO ")[0])
    assert granted == [
        "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.*",
        "GRANT SELECT, LOCK TABLES ON `orders`.*",
        "GRANT SELECT ON `crm`.`customer`",
    ]
    server.run(b"DELETE FROM crm.customer WHERE id = 1; CREATE TABLE crm.unseen SELECT 1 AS n")
    assert_catches_up(server, "orders", tmp_path, address)
