"""Addresses of ClickHouse servers, and the shard that a row goes to."""

from decimal import Decimal

import pyarrow as pa
import pytest

from binhouse.targets import identity
from changes.errors import Fatal
from storage.server.address import Host, parse
from storage.server.routing import split

PASSWORD, PASSWORD_FILE = "BINHOUSE_CLICKHOUSE_PASSWORD", "BINHOUSE_CLICKHOUSE_PASSWORD_FILE"


@pytest.mark.parametrize(
    ("url", "host", "secure", "name"),
    [
        ("clickhouse://db", Host("db", 8123), False, "binhouse"),
        ("clickhouse://[::1]:81/shop_mirror", Host("::1", 81), False, "shop_mirror"),
        ("clickhouses://a.b.example/default", Host("a.b.example", 8443), True, "binhouse"),
        ("https://a.b.example:8443", Host("a.b.example", 8443), True, "binhouse"),
        ("clickhouse://db:443/?secure=true", Host("db", 443), True, "binhouse"),
    ],
)
def test_forms(url, host, secure, name):
    address = parse(url)
    assert (address.hosts, address.secure, address.name) == ((host,), secure, name)
    assert address.user == "default"


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("clickhouse://me:s3cret/x@db", "%2F"),
        ("clickhouse://me:s3cret?x@db", "%3F"),
        ("clickhouse://me:s3cret", "host:port"),
        ("clickhouse://me:s3cret@db:70000", "host:port"),
        ("clickhouse://me:s3cret@a,b", "cluster=NAME"),
        ("clickhouse://me@db?password=s3cret", "unknown or empty option"),
        ("clickhouse://me:s3cret@db?cluster=", "unknown or empty option"),
        ("clickhouses://me:s3cret@db?secure=false", "can only be true"),
        ("clickhouse://me:s3cret@db?tls_ca=x", "clickhouses://"),
        ("clickhouses://me:s3cret@db?tls_ca=missing.pem", "Cannot load"),
        ("clickhouse://me:s3cret@db/system", "store's name"),
        ("clickhouse://me:s3cret@db/binhouse_data", "store's name"),
        ("clickhouse://me:s3cret@db/a'b", "store's name"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(url, fix):
    with pytest.raises(Fatal, match=fix) as refusal:
        parse(url)
    assert "s3cret" not in str(refusal.value)


def test_the_password_comes_from_the_address_or_else_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv(PASSWORD, "from a variable")
    assert parse("clickhouse://me:s3%40cret@db").password == "s3@cret"
    assert parse("clickhouse://me@db").password == "from a variable"
    monkeypatch.setenv(PASSWORD_FILE, str(tmp_path / "secret"))
    with pytest.raises(Fatal, match="Unset one of them"):
        parse("clickhouse://me@db")
    monkeypatch.delenv(PASSWORD)
    with pytest.raises(Fatal, match="Cannot read the file"):
        parse("clickhouse://me@db")
    (tmp_path / "secret").write_text(" from a file \n")
    assert parse("clickhouse://me@db").password == " from a file "
    assert "from a file" not in repr(parse("clickhouse://me@db"))


def test_a_store_stays_the_same_when_its_password_changes():
    assert identity("clickhouse://me:one@db/a") == identity("clickhouse://me:two@db:8123/a")
    assert identity("clickhouse://me:one@db/a") != identity("clickhouse://me:one@db/b")


KEYS = {
    "even": pa.array(range(-600, 600, 2), pa.int32()),
    "large": pa.array(range(2**64 - 600, 2**64), pa.uint64()),
    "text": pa.array([b"user%d" % n for n in range(600)], pa.large_binary()),
    "money": pa.array([Decimal(n) / 4 for n in range(600)], pa.decimal256(50, 2)),
    "day": pa.array(range(600), pa.int32()).cast(pa.date32()),
    "moment": pa.array(range(0, 600 * 10**6, 10**6), pa.timestamp("us", "UTC")),
    "real": pa.array(range(600), pa.float64()),
}


@pytest.mark.parametrize("name", KEYS)
def test_keys_spread_evenly_and_each_goes_where_it_went_in_any_other_batch(name):
    rows = pa.table({name: KEYS[name], "number": range(600)})
    whole = [shard["number"].to_pylist() for shard in split(rows, [name], 3)]
    assert sum(map(len, whole)) == 600 and min(map(len, whole)) > 150
    part = pa.concat_tables([rows.slice(7, 100), rows.slice(107, 50)])
    for shard, numbers in zip(split(part, [name], 3), whole, strict=True):
        assert shard["number"].to_pylist() == [n for n in numbers if 7 <= n < 157]


def test_routing_never_changes():
    """A change would part a row's new versions from those that are stored."""
    rows = pa.table({**KEYS, "number": range(600)}).slice(0, 12)
    assert [shard["number"].to_pylist() for shard in split(rows, list(KEYS), 3)] == [
        [0, 3, 4, 7, 10],
        [2, 8, 9],
        [1, 5, 6, 11],
    ]
