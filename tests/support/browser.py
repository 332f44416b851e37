"""Headless Chromium, driven over its debugging pipe, where messages end with a zero byte."""

import base64
import json
import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import debian

_QUIET = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
    "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip


@contextmanager
def browser():
    root = debian.unpack("chromium", "fonts-dejavu-core", "fonts-inter")
    ours, theirs = socket.socketpair()
    ours.settimeout(120)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ours, theirs:
        fonts = Path(folder, "fonts.conf")
        fonts.write_text(
            f"<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir>{folder}</cachedir>"
            "<alias><family>sans-serif</family><prefer><family>Inter</family></prefer></alias>"
            "<alias><family>sans</family><prefer><family>Inter</family></prefer></alias>"
            "</fontconfig>"
        )
        libraries = [root / top / debian.MULTIARCH for top in ("usr/lib", "lib")]
        libraries.append(libraries[0] / "pulseaudio")
        command = [root / "usr/lib/chromium/chromium", *_QUIET, f"--user-data-dir={folder}"]
        command += ["--remote-debugging-pipe", *["--no-sandbox"] * (os.geteuid() == 0)]
        process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "-", *command],
            stdin=theirs,
            env=os.environ
            | {"LD_LIBRARY_PATH": ":".join(map(str, libraries)), "FONTCONFIG_FILE": str(fonts)},
        )
        theirs.close()
        try:
            yield Tab(ours)
        finally:
            process.terminate()
            process.wait()


class Tab:
    def __init__(self, pipe):
        self._pipe, self._received, self._calls, self._session = pipe, b"", 0, {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (message := self._next()).get("id") != self._calls:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def open(self, url):
        self.call("Page.navigate", url=url)

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return answer["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r})?.innerText") or ""

    def show_as(self, scheme, width=960, height=520):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def _next(self):
        while b"\0" not in self._received:
            data = self._pipe.recv(1 << 20)
            assert data, "Chromium has ended"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)
