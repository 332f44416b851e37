"""Says in what two lists of columns, or two rows, differ."""

from collections.abc import Iterator

from binhouse.verify.layout import Layout, State
from binhouse.verify.pairing import Pairing
from binhouse.verify.results import Difference, Fault
from binhouse.verify.suspects import Finding


def in_columns(pairing: Pairing, view_types: dict[str, str]) -> Iterator[Difference]:
    wanted = {paired.name: paired for paired in pairing.columns}
    found = view_types
    if pairing.origin_column:
        found = {name: view_types[name] for name in wanted if name in view_types}
    for name, paired in wanted.items():
        if found.get(name) != paired.type and not (paired.converted and name in found):
            kind = Fault.TYPE if name in found else Fault.MISSING_COLUMN
            described = f"{paired.column.full_type:.100}, so {paired.type}"
            yield Difference(kind, None, name, described, found.get(name))
    for name in (name for name in found if name not in wanted):
        yield Difference(Fault.EXTRA_COLUMN, None, name, None, found[name])
    if wanted.keys() == found.keys() and list(wanted) != list(found):
        yield Difference(Fault.COLUMN_ORDER, None, None, ", ".join(wanted), ", ".join(found))


def in_row(layout: Layout, finding: Finding) -> Iterator[Difference]:
    key = {
        field.name: layout.show(field, cell)
        for field, cell in zip(layout.key, finding.key.cells, strict=True)
        if cell or not field.is_companion
    }
    wanted, found = _count(finding.in_mysql), _count(finding.in_view)
    if wanted != found or not finding.in_mysql:
        kind = Fault.MISSING_ROW if wanted > found else Fault.EXTRA_ROW
        yield Difference(kind, key, None, wanted, found)
        return
    [(right, _)] = finding.in_mysql
    for cells, _ in finding.in_view:
        for place in finding.places or range(len(cells)):
            if cells[place] != right[place]:
                field = layout.fields[place]
                values = layout.show(field, right[place]), layout.show(field, cells[place])
                yield Difference(Fault.VALUE, key, field.name, *values)


def _count(state: State) -> int:
    return sum(count for _, count in state)
