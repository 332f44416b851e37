"""ClickHouse's HTTP interface in front of the real engine (chDB), as a program.

It needs only chDB, so that it also runs under an older release of that. Tests start it through
`tests.support.clickhouse_servers`, which documents its faults.
"""

import base64
import json
import queue
import re
import socket
import ssl
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb
from clickhouse_replicas import Replica, quoted

_NOT_SETTINGS = re.compile(
    r"query|query_id|database|default_format|wait_end_of_query|client_protocol_version"
    r"|given_(format|structure)"
)


class Engine:
    def __init__(self, folder, config):
        self._folder = folder
        self._path = f"{folder}/data?config-file={config}"
        self._keeper = chdb.connect(self._path)
        self._idle = queue.LifoQueue()

    @contextmanager
    def session(self, settings=None, database=""):
        """Gives a function that runs one statement."""
        settings = settings or {}
        try:
            connection, before = self._idle.get_nowait()
        except queue.Empty:
            connection, before = chdb.connect(self._path), {}
        try:
            connection.query(f"USE `{database or 'default'}`")
            changes = [f"{name} = DEFAULT" for name in before.keys() - settings.keys()]
            changes += [f"{name} = {quoted(v)}" for name, v in settings.items() - before.items()]
            if changes:
                before = None  # Unknown, if this fails.
                connection.query(f"SET {', '.join(changes)}")
                before = settings
            yield lambda *statement: self._run(connection, *statement)
        finally:
            if before is None or "readonly" in before:
                connection.close()
            else:
                self._idle.put((connection, before))

    def _run(self, connection, sql, output_format="TabSeparated", given=None):
        if not given:
            return connection.query(sql, output_format).bytes()
        data, input_format, structure = given
        with tempfile.NamedTemporaryFile(dir=self._folder) as file:
            file.write(data)
            file.flush()
            source = f"file({quoted(file.name)}, {quoted(input_format)}, {quoted(structure)})"
            connection.query(
                f"CREATE TEMPORARY TABLE given ({structure}) ENGINE = Memory"
                f" AS SELECT * FROM {source}"
            )
        try:
            return connection.query(sql, output_format).bytes()
        finally:
            connection.query("DROP TEMPORARY TABLE given")


class Faults:
    def __init__(self):
        self._lock, self.rules = threading.Lock(), []

    def due(self, sql, size):
        with self._lock:
            for rule in self.rules:
                if re.search(rule["pattern"], sql) and size >= rule["least_bytes"]:
                    rule["seen"] += 1
                    if rule["seen"] % rule["every"] == 0 and rule["struck"] != rule["times"]:
                        rule["struck"] += 1
                        return rule
        return {"action": None}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self._answer(405, b"")

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        url = urlsplit(self.path)
        if url.path == "/faults":
            if body := self._body():
                faults.rules = json.loads(body)
            return self._answer(200, json.dumps(faults.rules).encode())
        parameters = dict(parse_qsl(url.query))
        try:
            settings = self._profile(url.path) | {
                name: value
                for name, value in parameters.items()
                if not _NOT_SETTINGS.fullmatch(name)
            }
            answer = self._execute(parameters, settings, self._body())
        except RuntimeError as error:
            code = re.search(r"Code: (\d+)", str(error))
            # url() would try again after a 500.
            status = 400 if url.path == "/shard" else 500
            self.close_connection = True
            headers = {
                "X-ClickHouse-Exception-Code": code[1] if code else 1002,
                "Connection": "close",
            }
            return self._answer(status, str(error).encode(errors="replace"), headers)
        if answer is None:
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        return self._answer(200, answer)

    def _profile(self, path):
        if path == "/shard":
            return {}
        login = self.headers.get("Authorization", "Basic ").removeprefix("Basic ")
        user, _, password = base64.b64decode(login).decode().partition(":")
        if user not in options["profiles"] or password != options["password"]:
            self._body()
            raise RuntimeError(f"Code: 516. DB::Exception: {user}: Authentication failed.")
        return options["profiles"][user]

    def _execute(self, parameters, settings, body):
        """Returns None if the client is to get no answer."""
        sql, given = parameters.get("query", ""), None
        if boundary := self.headers.get_boundary():
            data = body[body.index(b"\r\n\r\n") + 4 : -len(f"\r\n--{boundary}--\r\n")]
            given = data, parameters["given_format"], parameters["given_structure"]
        else:
            sql += body.decode()
        fault = faults.due(sql, len(body))
        if fault["action"] == "refuse":
            raise RuntimeError(f"Code: {fault['code']}. DB::Exception: The test front refuses.")
        if fault["action"] == "lose_request":
            return None
        if fault["action"] == "land_late":
            self.connection.shutdown(socket.SHUT_RDWR)
        if replica:
            replica.follow()
        # As on a server, the database is looked up first, however long the rest takes to come.
        with engine.session(settings, parameters.get("database")) as run:
            if fault["action"] in ("land_late", "delay"):
                time.sleep(fault["seconds"])
            statement = sql, parameters.get("default_format", "TabSeparated"), given
            try:
                answer = replica.execute(run, *statement) if replica else run(*statement)
            finally:
                if fault["action"]:
                    fault["ended"] += 1
        return None if fault["action"] == "drop_answer" else answer

    def _body(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        return body

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    options = json.loads(sys.argv[1])
    folder = Path(options["folder"])
    config = folder / "config.xml"
    cluster = options["cluster"]
    config.write_text(f"<clickhouse>{Replica.config(**cluster) if cluster else ''}</clickhouse>")
    engine, faults = Engine(folder, config), Faults()
    replica = cluster and Replica(engine, **cluster)
    server = Server((options["host"], options["port"]), Handler)
    if options["certificate"]:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(options["certificate"])
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    server.serve_forever()
