"""Read the port of `sync --listen`."""

import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from binhouse.demo.child import free_port


def get(url, data=None, headers=None, timeout=60):
    """The status and the text."""
    try:
        request = Request(url, data, headers or {})
        with build_opener(ProxyHandler({})).open(request, timeout=timeout) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


class Port:
    def __init__(self, number=None):
        self.number = number or free_port()
        self.url = f"http://127.0.0.1:{self.number}"
        self.options = ("--listen", self.number)

    def get(self, path):
        try:
            return get(self.url + path)
        except OSError:
            return 0, ""

    def is_ready(self):
        return self.get("/readyz")[0] == 200

    def status(self):
        return json.loads(self.get("/status.json")[1])

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def value(self, name, **labels):
        """The sum of the samples that have these labels. None if there is none."""
        found = [
            sample.value
            for sample in self.samples()
            if sample.name == f"binhouse_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(found) if found else None

    def stages(self):
        named = (s for s in self.samples() if s.name == "binhouse_stage_lag_seconds")
        return {sample.labels["stage"]: sample.value for sample in named}
