"""The port of `--listen`: metrics, health and the status page."""

import json
import logging
import time
from collections import deque
from contextlib import ExitStack, closing
from functools import partial
from importlib.resources import files
from typing import Any

from prometheus_client import disable_created_metrics

from binhouse.listening import Handler, Place, serving
from binhouse.watch.metrics import Metrics
from binhouse.watch.monitor import Monitor
from binhouse.watch.surveys import Repeated

_HISTORY_SECONDS = 900
_PAGE = {
    "/": ("index.html", "text/html; charset=utf-8"),
    "/page.css": ("page.css", "text/css; charset=utf-8"),
    "/page.js": ("page.js", "text/javascript; charset=utf-8"),
}
_OWN_FILES_ONLY = "default-src 'self'; img-src data:; frame-ancestors 'none'"

History = deque[tuple[float, float, int]]
"""For each second: the time, the lag, and the rows so far."""

log = logging.getLogger(__name__)


def listen(place: Place, monitor: Monitor, stack: ExitStack) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    history: History = deque(maxlen=_HISTORY_SECONDS)

    def sample() -> None:
        history.append((round(time.time(), 2), round(monitor.lag(), 3), monitor.rows_total))

    handler = partial(_Requests, monitor, Metrics(monitor), history)
    place = stack.enter_context(serving(place, handler, "--listen"))
    stack.enter_context(closing(Repeated(sample, lambda: 1, lambda: True)))
    log.info("the status page and /metrics are at http://%s", place)


class _Requests(Handler):
    def __init__(self, monitor: Monitor, metrics: Metrics, history: History, *request: Any) -> None:
        self._monitor, self._metrics, self._history = monitor, metrics, history
        super().__init__(*request)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if self.is_misdirected():
            self.reply(421, "On loopback, ask for localhost or an IP address.\n")
        elif path == "/metrics":
            self.reply(200, self._metrics.text(), "text/plain; version=0.0.4; charset=utf-8")
        elif path == "/healthz":
            self._verdict("" if self._monitor.is_alive else "the pipeline hangs")
        elif path == "/readyz":
            self._verdict(self._monitor.summary().not_ready)
        elif path == "/status.json":
            self.reply(200, self._monitor.report().as_json(), "application/json")
        elif path == "/history.json":
            self.reply(200, json.dumps(list(self._history.copy())), "application/json")
        elif path in _PAGE:
            name, content_type = _PAGE[path]
            body = (files(__package__) / "page" / name).read_bytes()
            self.reply(200, body, content_type, {"Content-Security-Policy": _OWN_FILES_ONLY})
        else:
            self.reply(404, "Not found. Try /, /metrics, /healthz, /readyz or /status.json.\n")

    do_HEAD = do_GET

    def _verdict(self, problem: str) -> None:
        self.reply(503 if problem else 200, f"{problem or 'ok'}\n")
