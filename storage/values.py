"""How a stored value is shown, in the types that this ClickHouse has."""

from changes.schema import Column, Kind
from storage import sql
from storage.site import Site

_DAY = 86_400_000_000
_FIRST_NARROW_DAY, _LAST_NARROW_DAY = -25_567, 120_529
"""1900-01-01 and 2299-12-31."""
_JULIAN_DAY_OF_1970 = 40_587


def shown_type(site: Site, column: Column) -> str:
    if column.kind is Kind.TIME:
        scale = column.scale
        return sql.with_null(
            column, f"Time64({scale})" if site.has_time else f"Decimal(13, {scale})"
        )
    # An array cannot be NULL in ClickHouse, and a vector cannot be empty in MySQL.
    return "Array(Float32)" if column.kind is Kind.VECTOR else sql.stored_type(column)


def shown(site: Site, column: Column, source: str) -> str:
    """`source` is what the query calls the stored table, if anything."""
    value = f"{source}.{column.stored}" if source else column.stored
    if column.kind is Kind.VECTOR:
        return f"reinterpret(ifNull({value}, ''), 'Array(Float32)')"
    if site.carrier(column) is column:
        return value
    if column.kind is not Kind.TIME and not site.has_all_dates:
        first, last = _narrow_range(column)
        value = f"multiIf({value} < {first}, {first}, {value} > {last}, {last}, {value})"
    if column.kind is Kind.DATE:
        value = f"addDays(toDate32('1970-01-01'), {value})"
    elif column.kind is Kind.TIME:
        value = f"toDecimal128({value}, 6) / 1000000"
    else:
        value = f"fromUnixTimestamp64Micro({value}, 'UTC')"
    return f"CAST({value} AS {shown_type(site, column)})"


def exact(site: Site, column: Column, source: str) -> str:
    """What the shown type cannot hold, or else ''. See `Column.exact`."""
    kept, value = f"{source}.{column.exact}", f"ifNull({source}.{column.stored}, 0)"
    if site.has_all_dates or site.carrier(column) is column:
        return kept
    day, clock = value, "''"
    if column.kind is not Kind.DATE:
        of_day = f"positiveModulo({value}, {_DAY})"
        day = f"intDiv({value} - toInt64({of_day}), {_DAY})"
        width = len(" 00:00:00") + (column.scale and column.scale + 1)
        moment = f"fromUnixTimestamp64Micro(toInt64({of_day}), 'UTC')"
        clock = f"substring(toString({moment}), 11, {width})"
    text = f"concat(fromModifiedJulianDay(toInt32({day} + {_JULIAN_DAY_OF_1970})), {clock})"
    first, last = _narrow_range(column)
    return f"if({kept} = '' AND {value} NOT BETWEEN {first} AND {last}, {text}, {kept})"


def _narrow_range(column: Column) -> tuple[int, int]:
    if column.kind is Kind.DATE:
        return _FIRST_NARROW_DAY, _LAST_NARROW_DAY
    return _FIRST_NARROW_DAY * _DAY, (_LAST_NARROW_DAY + 1) * _DAY - 10 ** (6 - column.scale)
