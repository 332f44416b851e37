"""Dates and times, as the binlog (mysys/my_time.cc) and as binary result sets hold them.

Dates first become MySQL's packed form, which can hold impossible ones too. From the top bit down
it has year * 13 + month, day (5 bits), hour (5), minute (6), second (6) and microsecond (24).
"""

import numpy as np
from numpy.typing import NDArray

from ingest.kernels.core import (
    Bytes,
    Cells,
    Int64s,
    Malformed,
    big_endian,
    kernel,
    little_endian,
    step,
    u8,
    u16,
    u32,
)

SECOND = 1_000_000
DAY = 86_400 * SECOND
_DAYS_BEFORE_1970 = 719_162
_DAYS_BEFORE_MONTH = np.array([0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])
_MICROSECONDS_PER_UNIT = np.array([0, 10_000, 100, 1])
"""By the number of bytes that a fraction has."""


@kernel
def logged_dates(cells: Cells) -> Int64s:
    data, starts, sizes = cells
    packed = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        if sizes[row] > 0:
            date = little_endian(data, starts[row], 3)
            packed[row] = _pack_date(date >> 9, date >> 5 & 15, date & 31)
    return packed


@kernel
def logged_datetimes(cells: Cells) -> Int64s:
    data, starts, sizes = cells
    packed = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        if sizes[row] > 0:
            whole = big_endian(data, starts[row], 5) & ~(1 << 39)
            packed[row] = whole << 24 | _fraction(data, starts[row] + 5, sizes[row] - 5)
    return packed


@kernel
def logged_timestamps(cells: Cells) -> Int64s:
    """Microseconds since 1970, where 0 is the zero date."""
    data, starts, sizes = cells
    values = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        if sizes[row] > 0:
            seconds = big_endian(data, starts[row], 4)
            values[row] = seconds * SECOND + _fraction(data, starts[row] + 4, sizes[row] - 4)
    return values


@kernel
def logged_times(cells: Cells) -> Int64s:
    """Microseconds. Time and fraction together are one number, offset by half its range."""
    data, starts, sizes = cells
    values = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        size = sizes[row]
        if size > 0:
            signed = big_endian(data, starts[row], size) - (1 << (8 * size - 1))
            fraction_bits = 8 * (size - 3)
            clock, fraction = divmod(abs(signed), 1 << fraction_bits)
            length = _seconds(clock) * SECOND + fraction * _MICROSECONDS_PER_UNIT[size - 3]
            values[row] = -length if signed < 0 else length
    return values


@kernel
def selected_datetimes(cells: Cells) -> Int64s:
    """The parts that are zero are left off the end."""
    data, starts, sizes = cells
    packed = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        at, size = starts[row], sizes[row]
        if size > 0 and size not in (4, 7, 11):
            raise Malformed("a date has an unknown size")
        if size >= 4:
            packed[row] = _pack_date(u16(data, at), u8(data, at + 2), u8(data, at + 3))
        if size >= 7:
            packed[row] |= _clock(data, at + 4) << 24
        if size == 11:
            packed[row] |= u32(data, at + 7)
    return packed


@kernel
def selected_times(cells: Cells) -> Int64s:
    """A sign, days, hours, minutes, seconds, and microseconds unless they are zero."""
    data, starts, sizes = cells
    values = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        at, size = starts[row], sizes[row]
        if size > 0:
            if size not in (8, 12):
                raise Malformed("a time has an unknown size")
            length = u32(data, at + 1) * DAY + _seconds(_clock(data, at + 5)) * SECOND
            if size == 12:
                length += u32(data, at + 8)
            values[row] = -length if u8(data, at) else length
    return values


@kernel
def instants(packed: Int64s) -> tuple[Int64s, NDArray[np.bool_]]:
    """Microseconds since 1970, and which dates are impossible. Those become 0001-01-01."""
    values = np.full(len(packed), -_DAYS_BEFORE_1970 * DAY, np.int64)
    impossible = np.ones(len(packed), np.bool_)
    for row, value in enumerate(packed):
        year, month = divmod(value >> 46 & 0x1FFFF, 13)
        day = value >> 41 & 31
        leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        last_day = _DAYS_BEFORE_MONTH[month + 1] - _DAYS_BEFORE_MONTH[month] + (leap and month == 2)
        if 0 < year <= 9999 and 0 < day <= last_day:
            past = year - 1
            days = past * 365 + past // 4 - past // 100 + past // 400
            days += _DAYS_BEFORE_MONTH[month] + (leap and month > 2) + day - 1
            values[row] += (
                days * DAY + _seconds(value >> 24 & 0x1FFFF) * SECOND + (value & 0xFFFFFF)
            )
            impossible[row] = False
    return values, impossible


def packed_text(packed: int) -> str:
    """With all six digits of the fraction."""
    year, month = divmod(packed >> 46, 13)
    clock = f"{packed >> 36 & 31:02}:{packed >> 30 & 63:02}:{packed >> 24 & 63:02}"
    return f"{year:04}-{month:02}-{packed >> 41 & 31:02} {clock}.{packed & 0xFFFFFF:06}"


@step
def _pack_date(year: int, month: int, day: int) -> int:
    return ((year * 13 + month) << 5 | day) << 41


@step
def _clock(data: Bytes, at: int) -> int:
    return u8(data, at) << 12 | u8(data, at + 1) << 6 | u8(data, at + 2)


@step
def _seconds(clock: int) -> int:
    return (clock >> 12) * 3600 + (clock >> 6 & 63) * 60 + (clock & 63)


@step
def _fraction(data: Bytes, at: int, size: int) -> int:
    return big_endian(data, at, size) * int(_MICROSECONDS_PER_UNIT[size])
