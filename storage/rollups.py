"""Keeps a table's counts and sums by group, in a table that takes part in its commits.

A row holds a group's totals, not a difference, and replaces the one before. So it may be written
or folded twice, as any stored row may. Sums are decimals: floats would drift with each change.
"""

import re
from typing import NamedTuple

import pyarrow as pa

from changes.catalog import Table
from changes.errors import TableFault
from changes.messages import SIGN, VERSION
from changes.settings import Rollup
from storage import expressions, stored_table
from storage.arrangement import SLOT
from storage.engine import Engine, rows
from storage.site import Site

PLACE = "_place"
"""A change's number in its batch. The changes of a cascade have one version."""
ROWS = "_rows"
PROBE = "_probe"
"""Ends the name of a table that is dropped at once, and never has a row."""

_STEP = "_step"
_AGGREGATE = re.compile(r"(count|sum|avg)\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_SETTINGS = "SETTINGS session_timezone = 'UTC', max_bytes_before_external_group_by = 268435456"


class Value(NamedTuple):
    name: str
    function: str
    argument: str
    total: str
    counter: str
    """The stored columns for the sum and the number of its arguments that are not NULL."""


class Plan(NamedTuple):
    stored: str
    rollup: Rollup

    @property
    def groups(self) -> dict[str, tuple[str, str]]:
        """By stored name, the expression and its name."""
        return {f"_by{n}": expressions.with_name(t) for n, t in enumerate(self.rollup.group_by)}

    @property
    def values(self) -> list[Value]:
        found = []
        for number, text in enumerate(self.rollup.values):
            expression, name = expressions.with_name(text)
            call = _AGGREGATE.fullmatch(expression.strip())
            if not call or re.match(r"\s*DISTINCT\b", call[2], re.IGNORECASE):
                raise TableFault(
                    f"the rollup {self.rollup.name} can keep only count(), count(x), sum(x) and"
                    f" avg(x), and not {expression}"
                )
            function, argument = call[1].lower(), call[2].strip()
            if function == "count" and argument in ("", "*"):
                argument = "1"
            found.append(Value(name, function, argument, f"_sum{number}", f"_count{number}"))
        return found

    @property
    def keys(self) -> list[str]:
        return [*self.groups] or ["_by"]

    @property
    def totals(self) -> list[str]:
        values = self.values
        return [
            ROWS,
            *(v.counter for v in values),
            *(v.total for v in values if v.function != "count"),
        ]


def plans(table: Table) -> list[Plan]:
    return [Plan(f"{table.stored}_rollup{n}", r) for n, r in enumerate(table.settings.rollups)]


def create(engine: Engine, table: Table, plan: Plan) -> None:
    site, name = engine.site, plan.rollup.name
    if site.shards > 1:
        raise TableFault(
            "a rollup's groups would span shards, which commit one after another. Use one shard"
        )
    names = [name for _, name in plan.groups.values()] + [value.name for value in plan.values]
    if len(set(names)) < len(names):
        raise TableFault(f"the rollup {name} has two columns of one name. Tell them apart with AS")
    terms = _terms(site, table, plan)
    listed = ", ".join(f"{term} AS {column}" for column, term in terms.items())
    described = rows(engine, f"DESCRIBE (SELECT {listed} FROM {site.table(table.stored)})")
    types = {column.decode(): type_name.decode() for column, type_name, *_ in described}
    if any("Float" in type_name for type_name in types.values()):
        raise TableFault(
            f"the rollup {name} sums or groups by a float, which cannot be kept exact."
            " Convert it, as in sum(toDecimal128(x, 6))"
        )
    _check_repeatable(engine, table, plan, terms)
    columns = [f"{column} {type_name}" for column, type_name in types.items()]
    columns += [f"{_STEP} UInt128", stored_table.STAGED_COLUMNS]
    layout = f"PARTITION BY {SLOT} ORDER BY ({', '.join(plan.keys)})"
    engine.run(site.create_table(site.table(plan.stored), ", ".join(columns), layout, _STEP))


def build(engine: Engine, table: Table, plan: Plan) -> None:
    """From the rows of a table that no reader sees yet."""
    site, keys = engine.site, ", ".join(plan.keys)
    target = site.table(plan.stored)
    terms = ", ".join(f"{term} AS {name}" for name, term in _terms(site, table, plan).items())
    engine.write(target, f"TRUNCATE TABLE {target}")
    engine.write(
        target,
        f"INSERT INTO {target} ({keys}, {', '.join(plan.totals)}, {SIGN})"
        f" SELECT {keys}, {', '.join(f'sum({total})' for total in plan.totals)}, 1"
        f" FROM (SELECT {terms} FROM {site.table(table.stored)} FINAL WHERE {SIGN} > 0)"
        f" GROUP BY {keys} {_SETTINGS}",
    )


def update(engine: Engine, table: Table, plan: Plan, journal: pa.Table, slot: int) -> None:
    """Adds signed rows to their groups. A group that already has them is left alone."""
    site, keys, totals = engine.site, ", ".join(plan.keys), ", ".join(plan.totals)
    target, terms = site.table(plan.stored), _terms(site, table, plan)
    texts = (*plan.rollup.group_by, *plan.rollup.values)
    names = [column.stored for column in expressions.mentioned(table.definition, texts)]
    names += [SIGN, VERSION, PLACE]
    given = stored_table.as_stored(site, table.definition, journal.select(names))
    source = stored_table.typed(engine, table, given, names)
    changes = [f"{terms[key]} AS {key}" for key in plan.keys]
    changes += [f"{terms[total]} * {SIGN} AS {total}" for total in plan.totals]
    # Given columns may be Nullable, and then a new group would have no earlier step to beat.
    step = f"assumeNotNull(bitShiftLeft(toUInt128({VERSION}), 64) + {PLACE})"
    touched = " AND ".join(
        f"({key} IN (SELECT {terms[key]} FROM {source}) OR {key} IS NULL)" for key in plan.keys
    )
    engine.write(
        target,
        f"INSERT INTO {target} ({keys}, {totals}, {SIGN}, {VERSION}, {_STEP}, {SLOT})"
        f" SELECT {keys}, {', '.join(f'sum({total})' for total in plan.totals)},"
        f" if(sum({ROWS}) > 0, 1, -1), max({VERSION}), max({_STEP}), {slot}"
        f" FROM (SELECT {', '.join(changes)}, {VERSION}, {step} AS {_STEP}, 1 AS _new FROM {source}"
        f" UNION ALL SELECT {keys}, {totals}, {VERSION}, {_STEP}, 0 FROM {target} FINAL"
        f" WHERE {touched}) GROUP BY {keys}"
        f" HAVING maxIf({_STEP}, _new) > maxIf({_STEP}, NOT _new) {_SETTINGS}",
        given,
    )


def _terms(site: Site, table: Table, plan: Plan) -> dict[str, str]:
    """What one row gives each stored column."""

    def term(text: str) -> str:
        return f"({expressions.translated(site, table.definition, text)})"

    terms = {key: term(text) for key, (text, _) in plan.groups.items()} or {"_by": "toUInt8(0)"}
    terms[ROWS] = "toInt64(1)"
    for value in plan.values:
        terms[value.counter] = f"CAST({term(value.argument)} IS NOT NULL AS Int64)"
        if value.function != "count":
            terms[value.total] = f"(toDecimal256(0, 0) + ifNull({term(value.argument)}, 0))"
    return terms


def _check_repeatable(engine: Engine, table: Table, plan: Plan, terms: dict[str, str]) -> None:
    """A row must leave the group that it joined. ClickHouse checks that of a sorting key."""
    site = engine.site
    probe = site.table(plan.stored + PROBE)
    columns = [*stored_table.declarations(site, table, table.definition.columns), f"{SIGN} Int8"]
    key = f"ORDER BY sipHash64({SIGN}, toString(tuple({', '.join(terms.values())})))"
    engine.run(site.create_table(probe, ", ".join(columns), key))
    engine.run(site.drop_table(probe))
