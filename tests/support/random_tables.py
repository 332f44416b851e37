"""Random tables with random rows, as SQL."""

from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.random_columns import EVERY_TYPE, NARROW

LENIENT = "SET sql_mode = 'ALLOW_INVALID_DATES';\n"
ROWS = 8


class Table(NamedTuple):
    """Its first column, `n`, numbers the rows so that statements and failures can name them."""

    definition: str
    rows: list[list[str]]

    def create(self, name):
        return f"CREATE TABLE {name} (\n  {self.definition});\n"

    def insert(self, name, numbers):
        rows = ",\n  ".join(f"({n}, {', '.join(self.rows[n])})" for n in numbers)
        return f"INSERT IGNORE INTO {name} VALUES\n  {rows};\n"

    def overwrite(self, name, number, like):
        """Give one row the values of another, the key's included."""
        values = ", ".join(f"c{i} = {value}" for i, value in enumerate(self.rows[like]))
        return f"UPDATE IGNORE {name} SET {values} WHERE n = {number};\n"


@st.composite
def tables(draw, first, others=8, padding=0):
    """A column of a type drawn from `first`, up to `others` of any type, and `padding` more."""
    types = [draw(first), *draw(st.lists(st.one_of(EVERY_TYPE), max_size=others))]
    keyable = [i for i, type_ in enumerate(types) if type_.in_key]
    key = draw(st.permutations(keyable))[: draw(st.sampled_from([1, 2, 3, 0]))]
    columns = [draw(_column(type_, i in key)) for i, type_ in enumerate(types)]
    if padding:
        # An example holds only so many draws, so these columns repeat, with their values rotated.
        pool = [draw(_column(draw(family), False)) for family in NARROW]
        for i in range(padding):
            sql, values = pool[i % len(pool)]
            turn = i // len(pool) % ROWS
            columns.append((sql, values[turn:] + values[:turn]))

    lines = ["n INT NOT NULL", *(f"c{i} {sql}" for i, (sql, _) in enumerate(columns))]
    parts = [types[i].in_key.format(f"c{i}") for i in key] or ["n"]
    lines.append(f"PRIMARY KEY ({', '.join(parts)})")
    return Table(",\n  ".join(lines), [[values[n] for _, values in columns] for n in range(ROWS)])


@st.composite
def _column(draw, type_, in_key):
    values = [draw(type_.values) for _ in range(ROWS)]
    if in_key or draw(st.booleans()):
        return f"{type_.sql} NOT NULL", values
    nulls = draw(st.sets(st.integers(0, ROWS - 1), max_size=3))
    return f"{type_.sql} NULL", ["NULL" if n in nulls else v for n, v in enumerate(values)]


def sample(strategy, count, from_seed):
    """Tables to be tried together: a sync for each would cost seconds apiece.

    That rules out shrinking. A failure names its table, column and row instead.
    """
    found = []

    @seed(from_seed)
    @settings(
        max_examples=2 * count + 8,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    # Hypothesis begins with tables that hold little but zeros.
    found.sort(key=lambda table: len({value for row in table.rows for value in row}))
    return found[-count:]
