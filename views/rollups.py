"""The view of a rollup. Its sums and averages are those that MySQL would give."""

from collections.abc import Sequence

from changes.catalog import Table
from storage import rollups, sql
from storage.site import Site
from views.current import SOURCE, Text, as_committed, committed_rows, inner_name


def view(number: int, site: Site, tables: Sequence[Table], earliest_watermark: int) -> Text:
    plan = rollups.plans(tables[0])[number]
    name = inner_name(plan.stored, earliest_watermark)
    inner = committed_rows(site, plan.stored, [*plan.keys, *plan.totals], earliest_watermark)
    source = as_committed(site, name)
    if not plan.groups:  # It has its one row also when the table has none.
        sums = ", ".join(f"sum({SOURCE}.{total}) AS {total}" for total in plan.totals)
        source = f"(SELECT {sums} FROM {source} AS {SOURCE})"
    listed = [f"{SOURCE}.{key} AS {sql.name(shown)}" for key, (_, shown) in plan.groups.items()]
    listed += [f"{_shown(value)} AS {sql.name(value.name)}" for value in plan.values]
    return Text(f"AS SELECT {', '.join(listed)} FROM {source} AS {SOURCE}", {name: f"AS {inner}"})


def _shown(value: rollups.Value) -> str:
    total, count = f"{SOURCE}.{value.total}", f"{SOURCE}.{value.counter}"
    if value.function == "count":
        return f"toUInt64({count})"
    if value.function == "avg":
        # Four more digits. Division cuts off, and 2x cut off less x cut off is x rounded.
        finer, divisor = f"{total} * toDecimal256(1, 4)", f"greatest({count}, 1)"
        total = f"{finer} * 2 / {divisor} - {finer} / {divisor}"
    return f"if({count} > 0, {total}, NULL)"
