"""Finds stored rows as they stand, those of the coming commit included."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from changes.links import PRINTABLE, collated, ignores_case
from changes.messages import SIGN
from storage import arrangement, overrides, sql, stored_table
from storage.engine import Engine, Rejected
from storage.resolve.replay import Tie, Unresolved
from storage.resolve.shape import Row, Shape

MOST_CELLS = 8 << 20
"""A cascade that reaches more values than this at once is left to a new copy."""
_MOST_BYTES = 256 << 20


class Lookups:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def by_key(self, shape: Shape, keys: Collection[Row]) -> list[Row]:
        names = shape.key_names
        where = self._among(shape, names, names, overrides.of(shape.table))
        return self._find(shape, where, shape.arrow(list(keys), names))

    def by_content(self, shape: Shape, contents: Collection[Row], most_alike: int) -> list[Row]:
        names = shape.names[:-1]
        row_hash = stored_table.row_hash(self._engine.site, shape.table.definition)
        where = f"{arrangement.HASH} IN (SELECT {row_hash} FROM {self._engine.given})"
        limit = f"LIMIT {most_alike} BY {', '.join(names)}"
        return self._find(shape, where, shape.arrow(list(contents), names), limit)

    def by_reference(self, tie: Tie, values: Collection[Row]) -> list[Row]:
        """Also every row whose text might equal one of the values under its collation."""
        shape, columns = tie.child, tie.link.columns
        plain = {c: overrides.as_in_mysql(shape.table, c, c.stored) for c in columns}
        compared = [f"lower({plain[c]})" if ignores_case(c) else plain[c] for c in columns]
        refers = " OR ".join(
            [
                self._among(shape, compared, tie.link.key.columns, {}),
                *(f"NOT match({plain[c]}, {sql.text(PRINTABLE)})" for c in columns if collated(c)),
            ]
        )
        # Finding the keys first keeps FINAL, and all other columns, to the rows that matter.
        key = ", ".join(arrangement.row_key(shape.table.definition))
        table = self._engine.site.table(shape.table.stored)
        where = f"({key}) IN (SELECT {key} FROM {table} WHERE {refers})"
        return self._find(shape, where, shape.arrow(list(values), tie.names))

    def _among(
        self,
        shape: Shape,
        compared: Sequence[str],
        names: Sequence[str],
        overridden: dict[str, str],
    ) -> str:
        types = {c.stored: self._engine.site.stored_type(c) for c in shape.table.definition.columns}
        types |= overridden
        given = (f"CAST({name} AS {types.get(name, 'String')})" for name in names)
        return f"({', '.join(compared)}) IN (SELECT {', '.join(given)} FROM {self._engine.given})"

    def _find(self, shape: Shape, where: str, given: pa.Table, limit_by: str = "") -> list[Row]:
        table = shape.table
        most = max(MOST_CELLS // len(shape.names), len(given))
        columns = table.definition.by_stored
        listed = (
            overrides.as_in_mysql(table, columns[n], n) if n in columns else n for n in shape.names
        )
        try:
            found = self._engine.select(
                f"SELECT {', '.join(listed)} FROM {self._engine.site.table(table.stored)}"
                f" FINAL WHERE {SIGN} > 0 AND {where} {limit_by}"
                f" SETTINGS max_result_rows = {most}, max_result_bytes = {_MOST_BYTES}",
                stored_table.as_stored(self._engine.site, table.definition, given),
            )
        except Rejected as error:
            reason = f"the stored rows that a change depends on cannot be read: {error!s:.300}"
            raise Unresolved(table.stored, reason) from None
        return shape.rows(found.rename_columns(shape.names)) if len(found) else []
