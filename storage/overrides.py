"""Columns that the config stores in another type. A value is taken only if it converts back."""

import re
from dataclasses import replace
from typing import NamedTuple

from changes.catalog import Table
from changes.errors import TableFault
from changes.schema import Column, Kind
from storage import expressions, sql
from storage.site import Site

_WRAPPED = re.compile(r"(LowCardinality|Nullable)\s*\(\s*(.*?)\s*\)", re.DOTALL)
_ONE_TYPE = re.compile(r"\w+(\s*\((?:[^()']|'(?:[^'\\]|\\.)*')*\))?", re.DOTALL)


class Conversion(NamedTuple):
    value: str
    is_exact: str


def of(table: Table) -> dict[str, str]:
    """The types, by stored name. A time without a zone would be read in the server's."""
    found = {}
    for name, text in table.settings.types:
        text = re.sub(r"\bDateTime\b(?!\s*\()(?=[\s)]*$)", "DateTime('UTC')", text.strip())
        text = re.sub(r"\bDateTime64\s*\(\s*(\d)\s*\)", r"DateTime64(\1, 'UTC')", text)
        found[expressions.column_named(table.definition, name, "types").stored] = text
    return found


def check(site: Site, table: Table) -> None:
    for stored, wanted in of(table).items():
        column, base = table.definition.by_stored[stored], unwrapped(wanted)
        if not _ONE_TYPE.fullmatch(base):
            raise TableFault(f"types gives {column.name} {wanted!r}, which is not a plain type")
        if column.kind is Kind.VECTOR or site.carrier(column) is not column:
            raise TableFault(f"the type of {column.name} cannot be changed on this ClickHouse")
        if column.kind is Kind.DECIMAL and re.match("b?float|double|real", base, re.IGNORECASE):
            raise TableFault(f"{column.name} is a DECIMAL, which {wanted} would round")


def unwrapped(type_name: str) -> str:
    while wrapped := _WRAPPED.fullmatch(type_name):
        type_name = wrapped[2]
    return type_name


def conversion(value: str, given: str, wanted: str) -> Conversion:
    """Of a `value` of the type `given`. It gives a filler where it is not exact."""
    base = unwrapped(wanted)
    takes_null = "Nullable" in wanted.removesuffix(base).partition(base)[0]
    value = f"CAST({value} AS Nullable({unwrapped(given)}))"
    held = f"accurateCastOrNull({value}, {sql.text(base)})"
    filled = f"ifNull({held}, defaultValueOfTypeName({sql.text(base)}))"
    same = f"ifNull(accurateCastOrNull({filled}, {sql.text(unwrapped(given))}) = {value}, 0)"
    return Conversion(
        f"CAST({held if takes_null else filled} AS {wanted})",
        f"if({value} IS NULL, {int(takes_null)}, {held} IS NOT NULL AND {same})",
    )


def as_in_mysql(table: Table, column: Column, value: str) -> str:
    """A stored value in the type that it would have by default."""
    if column.stored not in of(table):
        return value
    plain = unwrapped(sql.stored_type(replace(column, nullable=False)))
    return f"CAST({value} AS {f'Nullable({plain})' if column.nullable else plain})"
