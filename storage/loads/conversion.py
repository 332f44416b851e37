"""SQL that gives a file's value its column's type, or says that the type cannot hold it.

ClickHouse's casts would cut 1.234 to 1.23 and make February 30 a day in March. So a value of
another type goes by way of its text, whose form is checked.
"""

import re
from typing import NamedTuple

from storage import sql
from storage.overrides import unwrapped

_SCALAR = re.compile(r"U?Int\d+|B?Float\d+|Bool|UUID|IPv[46]|(Fixed)?String|Decimal|Date|Time|Enum")
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = (
    _DAY + r"([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{0,DIGITS}0*)?)?( ?(Z|[+-]\d\d(:?\d\d)?))?)?"
)
_GUESSES = {
    "Int64": r"0|-?[1-9]\d{0,17}",
    "Decimal(38, SCALE)": r"-?(0|[1-9]\d{0,19})(\.\d{1,18})?",
    "Date32": _DAY,
    "DateTime64(6, 'UTC')": _MOMENT.replace("DIGITS", "6"),
    "String": "(?s).*",
}


class Column(NamedTuple):
    name: str
    type: str
    default_kind: str = ""

    @property
    def may_be_missing(self) -> bool:
        return bool(self.default_kind or re.match(r"(LowCardinality\()?Nullable", self.type))

    @property
    def is_scalar(self) -> bool:
        return bool(_SCALAR.match(unwrapped(self.type)))

    @property
    def carrier(self) -> str:
        """The type in which its values travel. The table turns a NULL into its DEFAULT."""
        return f"Nullable({unwrapped(self.type)})" if self.is_scalar else self.type


class Conversion(NamedTuple):
    value: str
    is_bad: str


def conversion(value: str, given_type: str, column: Column, is_text: bool) -> Conversion:
    """`is_text` says that the file is text, where an empty field is a missing value."""
    given, wanted = unwrapped(given_type), unwrapped(column.type)
    if not column.is_scalar:
        value = f"assumeNotNull({value})" if given == "String" else value
        return Conversion(f"accurateCast({value}, {sql.text(wanted)})", "0")
    if given == wanted:
        held, is_right = value, f"isValidUTF8({value})" if is_text and given == "String" else "1"
        if is_text and given == "String" and "Nullable" in column.type:
            held = value = f"nullIf({value}, '')"
    else:
        value = _as_text(value, given, wanted)
        held, is_right = _parsed(value, wanted)
    return Conversion(
        f"CAST({held} AS {column.carrier})",
        f"if({value} IS NULL, {int(not column.may_be_missing)},"
        f" {held} IS NULL OR NOT ifNull({is_right}, 0))",
    )


def form_of(column: Column) -> str:
    """A sentence on how to write its values, or nothing."""
    wanted = unwrapped(column.type)
    if wanted.startswith("Date"):
        return " Write it as 2024-01-31" + " 23:59:00" * wanted.startswith("DateTime") + "."
    if wanted.startswith(("Decimal", "Float")):
        return " Write numbers as 1234.5, with no more digits than the type has."
    return ""


def evidence(value: str) -> list[str]:
    """Aggregates of a text column for `guessed_type`. Those of several batches combine by max."""
    value = f"ifNull({value}, '')"
    return [
        f"max({value} = '')",
        f"max(length(extract({value}, '[.]([0-9]+)$')))",
        *(f"max({value} != '' AND NOT {_has_form(value, form)})" for form in _GUESSES.values()),
        f"max({value} != '')",
    ]


def guessed_type(found: list[int]) -> str:
    """The first that holds every value. So 007 stays text, and 1.10 is never a float."""
    has_gaps, scale, *misfits, has_values = found
    fitting = (name for name, misfit in zip(_GUESSES, misfits, strict=True) if not misfit)
    name = next(fitting, "String").replace("SCALE", str(scale)) if has_values else "String"
    return f"Nullable({name})" if has_gaps else name


def _as_text(value: str, given: str, wanted: str) -> str:
    if given == "String":
        return f"nullIf({value if 'String' in wanted else f'trimBoth({value})'}, '')"
    if given == "Bool" and wanted != "String":
        return f"toString(toUInt8({value}))"
    if given.startswith("DateTime") and wanted.startswith("DateTime"):
        return f"concat(toString({value}, 'UTC'), 'Z')"
    return f"toString({value})"


def _parsed(text: str, wanted: str) -> tuple[str, str]:
    """The value or NULL, and whether it is what the text says."""
    held = f"accurateCastOrNull({text}, {sql.text(wanted)})"
    numbers = [int(number) for number in re.findall(r"(?:\(|, )(\d+)", wanted)]
    if re.match("U?Int", wanted):
        whole = f"replaceRegexpOne({text}, '[.]0+$', '')"
        return f"accurateCastOrNull({whole}, {sql.text(wanted)})", "1"
    if wanted.startswith("Decimal"):
        digits, scale = numbers
        form = rf"[+-]?0*\d{{0,{digits - scale}}}(\.\d{{0,{scale}}}0*)?"
        return held, f"{_has_form(text, form)} AND match({text}, '[0-9]')"
    if "Float" in wanted and not wanted.startswith("Enum"):
        return held, f"isFinite({held}) OR NOT match({text}, '[0-9]')"
    if wanted in ("Date", "Date32"):
        held = f"accurateCastOrNull(left({text}, 10), {sql.text(wanted)})"
        midnight = _has_form(text, _DAY + r"([T ]00:00(:00(\.0*)?)?)?")
        return held, f"{midnight} AND toString({held}) = left({text}, 10)"
    if wanted.startswith("DateTime"):
        scale, zone = sum(numbers), "".join(f", {z}" for z in re.findall("'.*'", wanted))
        wide = f"parseDateTime64BestEffortOrNull({text}, {scale}{zone})"
        held = f"accurateCastOrNull({wide}, {sql.text(wanted)})"
        form = _has_form(text, _MOMENT.replace("DIGITS", str(scale)))
        is_day = f"toString(toDate32OrNull(left({text}, 10))) = left({text}, 10)"
        return held, f"{form} AND {is_day} AND {held} = {wide}"
    return held, "1"


def _has_form(text: str, form: str) -> str:
    return f"match({text}, {sql.text(f'^({form})$')})"
