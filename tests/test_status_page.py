"""The status page in Chromium. The screenshots are left in the test's temporary folder."""

import pytest

from binhouse.demo.mysql_server import MySQLServer
from binhouse.demo.shop import open_shop, trading
from tests.support.browser import browser
from tests.support.service import Sync
from tests.support.watching import Port

pytestmark = pytest.mark.long

MARKUP = "<img src=x onerror=alert(1)>"
BIG = b"""
CREATE TABLE making.visits (id INT AUTO_INCREMENT PRIMARY KEY, page CHAR(99) DEFAULT 'private');
INSERT INTO making.visits (id) SELECT NULL FROM shop.orders, shop.products LIMIT 400000;
ANALYZE TABLE making.visits;
"""
POINTS = "document.querySelector('#rate-chart polyline')?.points.length ?? 0"


def test_healthy_copying_failing_and_gone(tmp_path):
    port = Port()
    with MySQLServer() as mysql, browser() as tab:
        open_shop(mysql)
        with Sync(mysql.url("shop"), tmp_path / "store", *port.options) as sync:

            def see(verdict, name=None):
                sync.wait_until(lambda: tab.text("#verdict") == verdict, verdict, 120)
                for scheme in ("dark", "light") if name else ():
                    tab.show_as(scheme)
                    tab.screenshot(tmp_path / f"{name}-{scheme}.png")

            with trading(mysql):
                sync.wait_until(port.is_ready)
                sync.wait_until(lambda: port.value("rows_total", operation="delete"))
                sync.stop()  # So that the charts show neither the copy nor the compiler.
                sync.start()
                sync.wait_until(port.is_ready)
                tab.show_as("light")
                tab.open(port.url)
                sync.wait_until(lambda: tab.evaluate(POINTS) > 40, "the charts")
                sync.wait_until(lambda: int(tab.text("#rate").replace(",", "")), "rows to flow")
                see("Healthy", "healthy")
            assert "shop.orders" in tab.text("#tables")

            mysql.run(b"CREATE DATABASE making;" + BIG)
            with mysql.connect() as connection, connection.cursor() as cursor:
                # Left alone, the copy could end between two of the page's questions.
                cursor.execute("LOCK TABLES making.visits WRITE")
                cursor.execute("RENAME TABLE making.visits TO shop.visits")
                see("Copying", "copying")
            see("Healthy")
            assert "private" not in tab.text("body") + port.get("/status.json")[1]

            mysql.run(f"CREATE TABLE `{MARKUP}` (id INT) ENGINE = BLACKHOLE".encode(), "shop")
            see("Needs attention")
            assert MARKUP in tab.text("#tables tr") and "BLACKHOLE" in tab.text("#tables tr")
            assert tab.evaluate("document.images.length") == 0

            mysql.kill()
            sync.wait_until(lambda: "Not ready" in tab.text("#notices"))
            see("Failing", "failing")
            assert "MySQL at 127.0.0.1" in tab.text("#notices")
            tab.show_as("light", width=380)
            assert tab.evaluate("document.documentElement.scrollWidth") == 380

            happened = [(event.get("method"), event["params"]) for event in tab.events]
            asked = {p["request"]["url"] for m, p in happened if m == "Network.requestWillBeSent"}
            assert asked and all(url.startswith((port.url, "data:")) for url in asked)
            assert not [
                p for m, p in happened if m in ("Runtime.exceptionThrown", "Log.entryAdded")
            ]
            sync.stop()
            mysql.start()
            mysql._child.wait_until(lambda: tab.text("#verdict") == "No answer", "the page")
