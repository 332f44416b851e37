"""The catalog that a first sync would arrive at, and what is amiss with its tables."""

from binhouse.doctor.findings import Findings
from changes.catalog import Catalog, State, Wait
from changes.links import Link, collated, links_by_parent
from changes.schema import Action, Name
from ingest.definitions import Described, Outcome, describe
from ingest.mysql.connection import quoted
from ingest.mysql.server import Server
from ingest.shaping.listing import table_names
from ingest.shaping.rules import Rules
from ingest.shaping.shaper import Shaper
from ingest.source import _check_new_config
from ingest.tables import Tables


def examine_tables(server: Server, rules: Rules, findings: Findings) -> Catalog:
    if rules.fingerprint:
        with findings.checking("config"):
            _check_new_config(server, rules)
    tables, rows = Tables(Catalog(), rules, 0), 0
    for name, found in sorted(_described(server, rules).items()):
        if isinstance(found, Described):
            tables.add(name, found.definition, State.LIVE)
            rows += found.estimated_rows * rules.mirrors(name)
        elif found:
            tables.wait(name, Wait(str(found), held=True))
    catalog = tables.publish() or tables.catalog
    for name, wait in catalog.waiting.items():
        findings.problem(name, f"It would be held: {wait.reason}")
    live = [table for table in catalog.followed.values() if table.state is State.LIVE]
    for table in live:
        if table.definition.keyless:
            locked = "" if table.definition.transactional else ", locked all the while"
            findings.warning(
                table.name,
                f"It has no key, so it is copied in one piece{locked}, and changes are slower."
                f" Run: ALTER TABLE {quoted(table.name)} ADD COLUMN my_row_id BIGINT UNSIGNED"
                " AUTO_INCREMENT INVISIBLE PRIMARY KEY",
            )
    for links in links_by_parent(catalog.followed.values()).values():
        for link in links:
            if link.child.state is State.LIVE:
                _examine_cascade(link, findings)
    if live:
        findings.ok("tables", f"{len(live)} can be mirrored, with about {rows:,} rows.")
    elif not catalog.waiting:
        findings.warning("tables", "This user sees none to mirror.")
    return Shaper(catalog, rules.mask_key, lambda *_: None).catalog


def _described(server: Server, rules: Rules) -> dict[Name, Outcome]:
    """The mirrored tables, and all from which a cascade can reach them."""
    described: dict[Name, Outcome] = {}
    names = {*filter(rules.mirrors, table_names(server, rules))}
    while names:
        described |= describe(server, names)
        definitions = (d.definition for d in described.values() if isinstance(d, Described))
        parents = {key.parent for d in definitions for key in d.foreign_keys if key.acts}
        names = parents - described.keys()
    return described


def _examine_cascade(link: Link, findings: Findings) -> None:
    acts = [deletes for deletes in (True, False) if link.action(deletes) is not Action.NOTHING]
    if not all(map(link.is_certain, acts)):
        when = "each time"
    elif any(map(collated, link.parent_columns)):
        when = "each time, unless the key is a UUID,"
    else:
        findings.ok(link.child.name, f"Cascades from {link.key.parent} are followed.")
        return
    findings.warning(
        link.child.name,
        f"Unless MySQL logs cascades, as 9.6 does, it is copied again {when} when its foreign key"
        f" {link.key.name} acts. If that is often, have the application change the child's rows"
        f" itself. Run: ALTER TABLE {quoted(link.child.name)}"
        f" DROP FOREIGN KEY {quoted(link.key.name)}",
    )
