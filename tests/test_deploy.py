"""deploy/ and docker-compose.yml, as far as they can be run with no Docker and no Grafana."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from binhouse.demo import conda
from binhouse.demo.child import Child, free_port
from binhouse.demo.mysql_server import MySQLServer
from binhouse.demo.shop import open_shop
from changes.cache import cache_folder
from tests.support import debian
from tests.support.clickhouse_servers import PASSWORD, Cluster, Front, querying
from tests.support.kafka_broker import KafkaBroker
from tests.support.service import PATIENCE, Sync
from tests.support.watching import Port, get

CHECKOUT = Path(__file__).parents[1]
DEPLOY = CHECKOUT / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/binhouse.json").read_text())
[ALERTS] = (
    g["rules"] for g in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
)
HELD_AND_COPIED = b"""
ALTER TABLE shop.odd ENGINE = BLACKHOLE;
CREATE DATABASE making; CREATE TABLE making.late (id SERIAL);
INSERT INTO making.late SELECT NULL FROM shop.orders, shop.products;
RENAME TABLE making.late TO shop.late;
"""


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def prometheus_program(name):
    return debian.unpack("prometheus") / "usr/bin" / name


@pytest.fixture(scope="module")
def services():
    """As Compose itself reads the file."""
    compose = conda.install("docker-compose") / "bin/docker-compose"
    found = check(compose, "--profile", "cluster", "config", "--format", "json", cwd=CHECKOUT)
    return json.loads(found)["services"]


def test_each_alert_is_tested_both_ways_and_has_its_runbook_entry():
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts_test.yml").read_text())["tests"]
    cases = {(c["alertname"], bool(c["exp_alerts"])) for t in tests for c in t["alert_rule_test"]}
    names = [alert["alert"] for alert in ALERTS]
    assert cases == {(name, fires) for name in names for fires in (True, False)}
    runbook = (CHECKOUT / "docs/runbook.md").read_text()
    assert re.findall(r"^## (Binhouse\w+)$", runbook, re.M) == names
    for alert in ALERTS:
        assert alert["annotations"]["runbook"] == f"docs/runbook.md#{alert['alert'].lower()}"


@pytest.mark.long
def test_promtool_passes_the_config_and_the_alerts():
    check(prometheus_program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    check(prometheus_program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


@pytest.mark.long
def test_each_service_is_pinned_checked_and_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        mounts = service.get("volumes", ())
        assert "build" in service or any(mount["type"] == "volume" for mount in mounts), name
        assert all(Path(m["source"]).exists() for m in mounts if m["type"] == "bind"), name


@pytest.mark.long
def test_systemd_accepts_the_unit(tmp_path):
    root, unit = debian.unpack("systemd"), tmp_path / "binhouse.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/binhouse/bin/binhouse", sys.executable))
    libraries = root / "usr/lib" / debian.MULTIARCH
    environment = {
        "LD_LIBRARY_PATH": f"{libraries}:{libraries}/systemd",
        "SYSTEMD_UNIT_PATH": f"{root}/lib/systemd/system:{root}/usr/lib/systemd/system",
    }
    command = [root / "usr/bin/systemd-analyze", "verify", "--man=no", unit]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0 and "binhouse.service" not in done.stderr, done.stderr


@pytest.mark.long
def test_the_image_s_warm_up_compiles_every_kernel(mysql, tmp_path):
    (cache := tmp_path / "binhouse").mkdir()
    for fetched in cache_folder().iterdir():
        if fetched.name != "kernels":
            (cache / fetched.name).symlink_to(fetched)
    [step] = re.findall(r"^RUN python (.*warm_up)$", (DEPLOY / "Dockerfile").read_text(), re.M)
    check(sys.executable, *step.split(), env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})
    kernels = {
        f"{file.stem}.{name}"
        for file in CHECKOUT.glob("ingest/kernels/*.py")
        for name in re.findall(r"^@(?:kernel|in_place)\ndef (\w+)", file.read_text(), re.M)
    }
    assert kernels and kernels <= {file.name.split("-")[0] for file in cache.rglob("*.nbi")}


class Stack(ExitStack):
    """Runs the file's binhouse services as plain processes. Only addresses are changed."""

    def __init__(self, services, folder):
        super().__init__()
        self._services, self._folder = services, folder
        self.addresses, self.ports = {}, {}

    def start(self, name):
        service, self.ports[name] = self._services[name], Port()
        listen = self.addresses[f"{name}:9440"] = f"127.0.0.1:{self.ports[name].number}"
        words = [self.localized(w).replace("0.0.0.0:9440", listen) for w in service["command"]]
        environment = service["environment"]
        if service["entrypoint"]:
            command = [sys.executable, *service["entrypoint"][1:], *words]
            child = Child(command, self._folder / f"{name}.log", environment)
            self.callback(child.kill)
        else:
            assert words[0] == "sync"
            if "BINHOUSE_CLICKHOUSE_PASSWORD" in environment:
                server = self._services["clickhouse"]["environment"]
                assert environment["BINHOUSE_CLICKHOUSE_PASSWORD"] == server["CLICKHOUSE_PASSWORD"]
                environment = {"BINHOUSE_CLICKHOUSE_PASSWORD": PASSWORD}  # The stand-in's.
            child = self.enter_context(Sync(*words[1:], env=environment))
        return child

    def wait_until_healthy(self, name, child):
        *_, probe = self._services[name]["healthcheck"]["test"]
        host, port = self.addresses["mysql:3306"].split(":")
        probe = probe.replace("host='mysql', port=3306", f"host='{host}', port={port}")
        probe = probe.replace("127.0.0.1:9440", self.addresses[f"{name}:9440"])
        command = [sys.executable, "-c", probe]
        child.wait_until(
            lambda: subprocess.run(command, capture_output=True).returncode == 0, name, PATIENCE
        )

    def localized(self, text):
        return re.sub(r"[a-z-]+:\d+", lambda found: self.addresses.get(found[0], found[0]), text)

    def start_prometheus(self, *more_targets):
        config = yaml.safe_load(self.localized((DEPLOY / "prometheus/prometheus.yml").read_text()))
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "2s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        [job] = config["scrape_configs"]
        del job["dns_sd_configs"]  # It needs Docker's name server.
        job["static_configs"].append({"targets": list(more_targets)})
        (file := self._folder / "prometheus.yml").write_text(json.dumps(config))
        self._prometheus = f"127.0.0.1:{free_port()}"
        options = [f"--config.file={file}", f"--web.listen-address={self._prometheus}"]
        options.append(f"--storage.tsdb.path={self._folder}/series")
        child = Child([prometheus_program("prometheus"), *options], self._folder / "prometheus.log")
        self.callback(child.kill)
        return child

    def values(self, expression):
        with suppress(OSError):
            query = urlencode({"query": expression})
            status, text = get(f"http://{self._prometheus}/api/v1/query?{query}")
            assert status in (200, 503), text
            found = json.loads(text)["data"]["result"] if status == 200 else []
            return [each["value"][1] for each in found if each["value"][1] != "NaN"]
        return []


@pytest.mark.long
def test_the_stack_runs_and_every_panel_has_data(services, kafka, tmp_path):
    with (
        MySQLServer(options=services["mysql"]["command"]) as mysql,
        Front() as front,
        Stack(services, tmp_path) as stack,
    ):
        mysql.run((DEPLOY / "mysql-users.sql").read_bytes())
        stack.addresses |= {"mysql:3306": f"127.0.0.1:{mysql.port}", "kafka:9092": kafka.address}
        stack.addresses["clickhouse:8123"] = str(front)
        shop = stack.start("shop")
        stack.wait_until_healthy("shop", shop)
        mysql.rows("CREATE TABLE shop.odd (id INT PRIMARY KEY)")
        running = {name: stack.start(name) for name in ("capture", "apply")}

        # Background verification needs a direct route, so a third process has one.
        (config := tmp_path / "binhouse.toml").write_text("[verify]\nrows_per_second = 1e6")
        direct, options = Port(), ["--config", config, "--ready-lag", 60]
        stack.enter_context(Sync(mysql.url("shop"), tmp_path / "store", *direct.options, *options))
        prometheus = stack.start_prometheus(f"127.0.0.1:{direct.number}")
        for name, sync in running.items():
            stack.wait_until_healthy(name, sync)
        prometheus.wait_until(lambda: stack.values("sum(up)") == ["3"], "three targets")
        written = f'instance="{stack.addresses["apply:9440"]}", operation="write"'
        flowing = f"rate(binhouse_rows_total{{{written}}}[1m]) > 0"
        prometheus.wait_until(lambda: stack.values(flowing), "the shop's writes")
        shop.kill()

        queries = {
            target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
            for panel in DASHBOARD["panels"]
            for target in panel["targets"]
        }
        for alert in ALERTS:
            queries |= set(re.findall(r"binhouse_\w+", alert["expr"]))

        def have_data():
            queries.difference_update(list(filter(stack.values, queries)))
            return not queries

        prometheus.wait_until(lambda: stack.values("binhouse_verify_differs"), "a check", PATIENCE)
        mysql.run(HELD_AND_COPIED)
        queries = {f"max_over_time(({query})[10m:500ms])" for query in queries}  # As a graph does.
        try:
            prometheus.wait_until(have_data, "data", PATIENCE)
        finally:
            assert not queries
        held = 'ALERTS{alertname="BinhouseTableHeld", table="odd"}'
        prometheus.wait_until(lambda: stack.values(held), "the alert")
        with querying(front.url()) as query:
            [(orders,)] = mysql.rows("SELECT COUNT(*) FROM shop.orders")
            prometheus.wait_until(
                lambda: query("SELECT count() FROM shop.orders") == [[orders]], "all"
            )


@pytest.mark.long
def test_the_cluster_profile_s_applier(services, tmp_path):
    with (
        MySQLServer() as mysql,
        Cluster(2, 2, name="pairs") as cluster,
        KafkaBroker() as kafka,
        Stack(services, tmp_path) as stack,
    ):
        mysql.run((DEPLOY / "mysql-users.sql").read_bytes())
        stack.addresses |= {"mysql:3306": f"127.0.0.1:{mysql.port}", "kafka:9092": kafka.address}
        for name, front in zip(("one", "two", "three", "four"), cluster.fronts, strict=True):
            stack.addresses[f"{name}:8123"] = str(front)
        open_shop(mysql)
        stack.start("capture")
        stack.wait_until_healthy("apply-cluster", stack.start("apply-cluster"))
        with querying(cluster.url()) as query:
            assert query("SELECT count() FROM shop.orders") == [[50_000]]
