"""Runs the checks, and prints what they found."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from binhouse.config import read_config
from binhouse.doctor import ddl
from binhouse.doctor.findings import Findings, Level
from binhouse.doctor.source import MYSQL, Patient
from binhouse.doctor.tables import examine_tables
from binhouse.doctor.target import KAFKA, TARGET, examine_store, examine_topic
from binhouse.logs import printable
from changes.catalog import Catalog
from changes.errors import Fatal
from changes.messages import Progress
from ingest.checkpoint import PURGED, Checkpoint, check_database, resumed
from ingest.mysql.address import parse_address
from ingest.mysql.server import Server
from ingest.shaping.rules import Rules
from storage.site import Site

_STYLES = {Level.OK: "green", Level.WARNING: "yellow", Level.PROBLEM: "bold red"}


def run_doctor(source: str, target: str | None, config_file: Path | None) -> int:
    """Returns the exit code."""
    findings, rules = Findings(), Rules()
    catalog, site, server = Catalog(), Site(), None
    logging.getLogger().addHandler(_Warnings(findings))
    if config_file:
        with findings.checking("config"):
            rules = read_config(config_file, source.startswith("mysql://")).rules
    with ExitStack() as stack:
        with findings.checking(KAFKA if source.startswith("kafka://") else MYSQL):
            if source.startswith("kafka://"):
                catalog = sent.catalog if (sent := examine_topic(source, findings)) else catalog
            elif source.startswith("mysql://"):
                server = stack.enter_context(closing(Patient(parse_address(source))))
                rules = replace(rules, database=server.database)
                server.examine(rules, findings)
                catalog = examine_tables(server, rules, findings)
            else:
                raise Fatal("The source must begin with mysql:// or kafka://.")
        with findings.checking("config"):
            for name, reason in ddl.rejections(catalog).items():
                findings.problem(name, f"It would be held: {reason}")
        if target:
            with findings.checking(TARGET):
                if target.startswith("kafka://"):
                    last = examine_topic(target, findings)
                else:
                    site, last = examine_store(target, catalog, findings)
                if last and server:
                    _examine_resuming(server, last, bool(config_file), findings)
    statements = []
    if catalog.shown:
        with findings.checking(TARGET):
            statements = ddl.statements(catalog, site)
    _show(findings, statements)
    return 1 if findings.count(Level.PROBLEM) else 0


class _Warnings(logging.Handler):
    """sync only logs that a pattern matches nothing. All else that it logs is a finding anyway."""

    def __init__(self, findings: Findings) -> None:
        super().__init__(logging.WARNING)
        self._findings = findings

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "ingest.source":
            self._findings.warning("config", record.getMessage())


def _examine_resuming(server: Server, last: Progress, has_config: bool, findings: Findings) -> None:
    if last.catalog.config and not has_config:
        findings.problem(TARGET, "It was filled under a config. Give that with --config.")
    saved = Checkpoint.from_plain(last.commit.checkpoint)
    check_database(saved, server)
    if resumed(saved, server):
        findings.ok(TARGET, f"sync can go on from {saved.position}.")
    else:
        findings.warning(TARGET, f"Every table would be copied again: {PURGED}.")


def _show(findings: Findings, statements: list[str]) -> None:
    """The findings come last, where a terminal leaves them in sight."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    if statements:
        console.print("-- What ClickHouse would run in a new store. The numbers in names may vary.")
        for statement in statements:
            console.print(f"{printable(statement)};", style="dim")
        console.print()
    for level, subject, message in sorted(findings.all, key=lambda f: [*Level].index(f.level)):
        cause, _, fix = printable(message).partition(" Run: ")
        console.print(
            Text.assemble((f"{level:8}", _STYLES[level]), f"{printable(subject)}: {cause}")
        )
        if fix:
            console.print(f"{'':10}{fix}{';' * fix[0].isupper()}", style="bold")
    counts = [(findings.count(level), level) for level in (Level.PROBLEM, Level.WARNING)]
    console.print("\n" + ", ".join(f"{n} {level}{'s' * (n != 1)}" for n, level in counts) + ".")
