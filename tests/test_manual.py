"""The README's commands and the manual's examples run, and its links and lists are whole."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from binhouse.demo.shop import open_shop
from binhouse.watch import metrics
from binhouse.watch.monitor import Monitor
from binhouse.watch.posted import posted
from tests.support.service import PATIENCE, Sync, sync_once
from tests.support.warm import WarmChild
from tests.support.watching import Port

CHECKOUT = Path(__file__).parents[1]
README = CHECKOUT / "README.md"
PAGES = sorted(CHECKOUT.glob("docs/*.md"))
CONFIGS = """
CREATE DATABASE shop; USE shop;
CREATE TABLE customers (id INT PRIMARY KEY, email TEXT, note TEXT, card_number TEXT);
CREATE TABLE sessions (id INT PRIMARY KEY);
CREATE TABLE orders (
  id INT PRIMARY KEY, customer_id INT NOT NULL, created DATETIME NOT NULL,
  status VARCHAR(9) NOT NULL,
  total DECIMAL(9,2), note TEXT, sku VARCHAR(9), country CHAR(2) NOT NULL, token CHAR(36) NOT NULL
);
INSERT INTO customers VALUES (1, 'a@example.com', 'n', '4111');
INSERT INTO orders VALUES (7, 1, '2024-03-01', 'paid', 7.50, 'n', 'mug', 'PL', UUID());
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page, program):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines if line.startswith(program)]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


@pytest.fixture
def server(mysql):
    yield mysql
    mysql.rows("DROP DATABASE IF EXISTS shop")


@pytest.fixture
def shop(server):
    open_shop(server)
    return server


def test_the_readme_s_commands_for_your_own_database(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    port = Port()
    ours = {"mysql://user:password@host:3306/shop": shop.url("shop"), "9440": str(port.number)}
    (first, *arguments), *others = (
        [ours.get(word, word) for word in words[1:]]
        for words in commands(README, ".venv/bin/binhouse ")
    )
    assert first == "sync"
    with Sync(*arguments) as sync:
        sync.wait_until(port.is_ready)
        assert "Lag behind MySQL" in port.get("/")[1]
        sync.wait_until(lambda: len(getattr(posted(Path("store")), "tables", ())) == 3)
        printed = {}
        for words in others:
            child = WarmChild(words, tmp_path / f"{words[0]}.log")
            assert child.process.wait(PATIENCE) == 0, child.output()
            printed[words[0]] = child.output()
    assert printed["query"].startswith("shipped\t") and "shop.orders" in printed["status"]
    assert "3 of 3 tables equal" in printed["verify"] and "0 problems" in printed["doctor"]


@pytest.mark.long
def test_the_readme_s_make_commands():
    """In the environment that runs this test. tests/test_install.py makes new ones."""
    briefly = {
        "demo": ("--seconds 1", "equals MySQL"),
        "test": ("-n 0 tests/test_lag.py", "passed"),
    }
    here = [f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.installed"]
    for make, target in commands(README, "make "):
        arguments, words = briefly.pop(target)
        command = [make, target, *here, f"ARGS={arguments}"]
        done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
        assert done.returncode == 0 and words in done.stdout, done.stdout + done.stderr
    assert not briefly


@pytest.mark.long
def test_the_query_port_s_examples(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, port = CHECKOUT / "docs/query-port.md", Port()
    [(_, secret)], [(_, _, _, *arguments)] = commands(page, "export"), commands(page, "binhouse")
    [curl], [program] = commands(page, "curl"), blocks(page, "python")

    def moved(words):
        return [word.replace("8123", str(port.number)) for word in words]

    with Sync(shop.url("shop"), *moved(arguments), env=dict([secret.split("=")])) as sync:
        sync.wait_until_equal(shop, "shop", PATIENCE)
        for command in curl, [sys.executable, "-c", program]:
            direct = os.environ | {"no_proxy": "localhost"}
            done = subprocess.run(moved(command), capture_output=True, text=True, env=direct)
            assert "50000" in done.stdout, done.stdout + done.stderr


EXAMPLES = {
    f"{page.stem}-{number}": block
    for page in PAGES
    for number, block in enumerate(blocks(page, "toml"), 1)
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_config_example_mirrors_and_verifies(example, server, tmp_path, monkeypatch):
    monkeypatch.setenv("BINHOUSE_MASK_KEY", "0123456789abcdef")
    (config := tmp_path / "binhouse.toml").write_text(EXAMPLES[example])
    server.run(CONFIGS.encode())
    if "orders_*" in EXAMPLES[example]:
        server.run(b"RENAME TABLE orders TO orders_1; CREATE TABLE orders_2 LIKE orders_1", "shop")
    ends = server.url("shop"), str(tmp_path / "store"), "--config", str(config)
    sync_once(*ends)
    verify = WarmChild(["verify", *ends], tmp_path / "log")
    assert verify.process.wait(PATIENCE) == 0, verify.output()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", README.read_text(), re.M)
    assert sorted(CHECKOUT / name for name in listed) == PAGES


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_no_link_is_broken(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / (name or page.name)
        assert linked.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(linked), re.M)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{name}#{anchor}"


def test_the_manual_lists_every_metric():
    monitor = Monitor()
    names = {family.name for family in metrics._of_tables([])} | metrics._FIGURES.keys()
    served = re.findall(r"^# TYPE binhouse_(\w+)", metrics.Metrics(monitor).text().decode(), re.M)
    names |= {name for name in served if not name.endswith("_created")}
    tables = (CHECKOUT / "docs/metrics.md").read_text().partition("## The pipeline")[2]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.M))
    assert set(re.findall(r"\w+", first_cells)) == names
