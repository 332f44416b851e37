import random
import re

import pytest

from ingest.kernels.core import Malformed
from ingest.kernels.decimals import decimal_words, decimal_words_from_text
from tests.support.cells import BinlogTail, cells_of, damaged

# Every size of a short group on both sides of the point, and both sides of each change of width.
TYPES = [
    (1, 0), (1, 1), (4, 2), (7, 3), (9, 0), (9, 9), (11, 5), (15, 7), (18, 0), (18, 1), (18, 9),
    (18, 18), (19, 0), (19, 4), (30, 30), (38, 0), (38, 17), (39, 8), (65, 0), (65, 30),
]  # fmt: skip


def integers(words):
    return [int.from_bytes(row.tobytes(), "little", signed=True) for row in words]


def samples(precision):
    chance = random.Random(precision)
    edges = [0, *(10**digits - 1 for digits in range(1, precision + 1))]
    edges += [1 << bits for bits in range(0, 256, 32) if 1 << bits < 10**precision]
    numbers = edges + [chance.randrange(10 ** chance.randint(1, precision)) for _ in range(60)]
    return numbers + [-number for number in numbers]


def literal(number, scale):
    whole, fraction = divmod(abs(number), 10**scale)
    return f"{'-' * (number < 0)}{whole}" + (f".{fraction:0{scale}}" if scale else "")


def stored_size(precision, scale):
    return sum(n // 9 * 4 + (n % 9 + 1) // 2 for n in (precision - scale, scale))


@pytest.mark.parametrize(
    ("precision", "scale", "option"),
    [(*kind, "") for kind in TYPES]
    + [(10, 2, "ZEROFILL"), (5, 5, "ZEROFILL"), (50, 0, "ZEROFILL")],
)
def test_reads_what_mysql_logs_and_sends(mysql, database, precision, scale, option):
    numbers = [number for number in samples(precision) if number >= 0 or not option]
    rows = ", ".join(f"({i}, {literal(number, scale)})" for i, number in enumerate(numbers))
    column = f"DECIMAL({precision},{scale}) {option}"
    with mysql.connect(database) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE t (id INT PRIMARY KEY, v {column} NOT NULL)")
        binlog = BinlogTail(cursor)
        cursor.execute(f"INSERT INTO t VALUES {rows}")
        logged = [value for value, _ in binlog.read(stored_size(precision, scale))]
        connection.decoders.clear()
        cursor.execute("SELECT v FROM t ORDER BY id")
        sent = [text.encode() for (text,) in cursor]

    for decode, values in [(decimal_words, logged), (decimal_words_from_text, sent)]:
        words = decode(cells_of([None, *values]), precision, scale)
        assert words.shape == (len(numbers) + 1, 2 if precision <= 38 else 4)
        assert integers(words) == [0, *numbers]


@pytest.mark.parametrize(
    ("value", "precision", "scale"),
    [
        ("", 4, 2), ("80", 4, 2), ("800000", 4, 2), ("e400", 4, 2), ("8064", 4, 2),
        ("7f9b", 4, 2), ("80000000003b9aca00", 20, 0), ("80", 0, 0), ("80", 1, 2), ("80", 66, 0),
    ],
)  # fmt: skip
def test_refuses_bytes_that_are_not_of_the_type(value, precision, scale):
    with pytest.raises(Malformed):
        decimal_words(cells_of([bytes.fromhex(value)]), precision, scale)


@pytest.mark.parametrize("precision", [6, 24])
def test_damaged_text_is_refused_unless_it_is_still_of_the_type(precision):
    of_the_type = re.compile(rb"-?0*\d{1,%d}\.\d\d" % (precision - 2))
    too_long = b"1" * (precision - 1) + b".00"
    for text in [too_long, b"1.234", b"1.2", *damaged([b"-12.50", b"000123.45", too_long], 2000)]:
        if of_the_type.fullmatch(text):
            words = decimal_words_from_text(cells_of([text]), precision, 2)
            assert integers(words) == [int(text.replace(b".", b""))]
        else:
            with pytest.raises(Malformed):
                decimal_words_from_text(cells_of([text]), precision, 2)
