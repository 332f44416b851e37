"""What the views show on a ClickHouse without Time64, or with dates only from 1900 to 2299."""

from datetime import datetime, timedelta
from decimal import Decimal

from changes.errors import Fatal
from tests.support import compare, contract


def expect_types_of(query, monkeypatch):
    """Has `tests.support.compare` expect what this server can hold."""
    try:
        has_time = bool(query("SELECT CAST('01:00:00' AS Time64(0))"))
    except Fatal:
        has_time = False
    has_all_dates = query("SELECT toString(toDate32('0001-01-01'))") == [["0001-01-01"]]
    expect(monkeypatch, has_time, has_all_dates)


def expect(monkeypatch, has_time, has_all_dates):
    def reading_of(column):
        reading = contract.reading_of(column)
        if column.family == "time" and not has_time:
            return reading._replace(
                type=reading.type.replace("Time64(", "Decimal(13, "),
                from_clickhouse=lambda text: timedelta(microseconds=int(Decimal(text) * 10**6)),
            )
        if column.family in ("date", "datetime", "timestamp") and not has_all_dates:
            step = 86_400 * 10**6 if column.family == "date" else 10 ** (6 - column.scale)
            first, last = datetime(1900, 1, 1), datetime(2300, 1, 1) - timedelta(microseconds=step)
            moment = reading.from_mysql
            return reading._replace(from_mysql=lambda text: min(max(moment(text), first), last))
        return reading

    monkeypatch.setattr(compare, "reading_of", reading_of)
