"""Debezium's embedded engine, with a consumer that only counts."""

import base64
import json
from pathlib import Path
from typing import Any

from benchmarks.checks import column_types, expect
from benchmarks.contender import Contender
from benchmarks.processes import Cost, run
from tests.support import maven

VERSION = "3.7.1.Final"

_MODULES = ("debezium-embedded", "debezium-connector-mysql")
_SAME_AS_IN_MYSQL = ("bigint", "int", "char", "varchar", "enum")


class Debezium(Contender):
    _said: dict[str, Any]

    def catch_up(self) -> Cost:
        jars = maven.classpath(*(f"io.debezium:{module}:{VERSION}" for module in _MODULES))
        program = Path(__file__).with_name("CountChanges.java")
        arguments = (self.source.server.port, self.source.database, self.source.last_mark())
        self._said = json.loads(
            run([maven.java(), "-cp", jars, program, *arguments], self.folder).output
        )
        return Cost(self._said["milliseconds"] / 1000)

    def join(self) -> None:
        self.catch_up()

    def warm_up(self) -> None:
        """It takes the sample in the race, and its clock starts at the mark that follows."""

    def race(self) -> Cost:
        cost = self.catch_up()
        self.figures["topic_bytes"] = self._said["jsonBytes"]
        return cost

    def check(self, changes: int) -> None:
        expect("the number of changes", self._said["changes"], changes)
        table, row = self._said["last"]["source"]["table"], self._said["last"]["after"]
        for name, kind in column_types(self.source, table).items():
            [(wanted,)] = self.source.rows(f"SELECT {name} FROM {table} WHERE id = {row['id']}")
            what = f"{name} in the last change"
            if kind in _SAME_AS_IN_MYSQL:
                expect(what, row[name], wanted)
            elif kind == "json":
                expect(what, json.loads(row[name]), json.loads(wanted))
            elif kind == "mediumblob":
                expect(what, base64.b64decode(row[name]), wanted)
