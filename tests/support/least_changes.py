"""A table with a column of each type, and for each the least change that its value can have."""

from typing import NamedTuple

from binhouse.verify.results import Fault


class Change(NamedTuple):
    type: str
    before: str
    after: str
    shown: tuple[str | None, str | None] | None = None
    """How verify prints the two, if not as they are written."""
    in_companion: bool = False


def _point(x, srid):
    return f"ST_GeomFromText('POINT({x} 2)', {srid})"


_WKB = "0x0101000000{}f03f0000000000000040"
_LONG = "REPEAT('x', 69999)"
_LONG_SHOWN = "x" * 256 + "… (70000 bytes, CRC-32 {})"

CHANGES = [
    Change("TINYINT", "-128", "-127"),
    Change("MEDIUMINT", "-8388608", "-8388607"),
    Change("INT(7) ZEROFILL", "4", "5"),
    Change("BIGINT UNSIGNED", "18446744073709551614", "18446744073709551615"),
    Change("INT", "NULL", "0", (None, "0")),
    Change("YEAR", "2154", "2155"),
    Change("BIT(64)", "9223372036854775808", "9223372036854775809"),
    Change("DECIMAL(5,2)", "-0.10", "-0.11"),
    Change("DECIMAL(65,30)", f"{'9' * 35}.{'9' * 29}8", f"{'9' * 35}.{'9' * 30}"),
    Change("FLOAT", "16777214.0", "16777215.0"),
    Change("DOUBLE", "1e0", "1.0000000000000002", ("1.0", "1.0000000000000002")),
    Change("DOUBLE", "0e0", "5e-324", ("0.0", "5e-324")),
    Change("DOUBLE", "0e0", "-0e0", ("0.0", "-0.0")),
    Change("DATE", "'9999-12-30'", "'9999-12-31'"),
    Change("DATE", "'0000-00-00'", "'0000-00-01'"),
    Change("DATE", "'0000-00-00'", "'0001-01-01'"),
    Change("DATETIME", "'2021-02-30 12:00:00'", "'2021-02-31 12:00:00'"),
    Change("DATETIME(6)", "'1000-01-01 00:00:00.000000'", "'1000-01-01 00:00:00.000001'"),
    Change("TIMESTAMP(3) NULL", "'2038-01-19 03:14:07.998'", "'2038-01-19 03:14:07.999'"),
    Change("TIME", "'838:59:58'", "'838:59:59'"),
    Change("TIME(6)", "'-00:00:00.000002'", "'-00:00:00.000003'"),
    Change("CHAR(3)", "'a'", "'A'"),
    Change("VARCHAR(3)", "'a'", "'a '"),
    Change("VARCHAR(3)", "NULL", "''", (None, "")),
    Change("VARCHAR(3) CHARSET latin1", "'é'", "'è'"),
    Change("VARCHAR(3) CHARSET utf16", "'🦈'", "'🦉'"),
    # Two codes for one character.
    Change("CHAR(3) CHARSET cp932", "X'81E0'", "X'8790'", ("0x", "0x8790"), in_companion=True),
    Change(
        "MEDIUMTEXT",
        f"CONCAT({_LONG}, 'x')",
        f"CONCAT({_LONG}, 'y')",
        (_LONG_SHOWN.format("c5614828"), _LONG_SHOWN.format("b26678be")),
    ),
    Change("BINARY(2)", "0x0000", "0x0001"),
    Change("BLOB", "0xfffe", "0xffff"),
    Change("ENUM('a', 'b', 'c')", "'b'", "'c'"),
    Change("ENUM('', 'a')", "0", "1", ("0", ""), in_companion=True),
    Change("SET('a', 'b')", "'b'", "'a,b'"),
    Change("SET('', 'b')", "0", "1", ("", "1"), in_companion=True),
    Change("JSON", """'{"a": [1.0]}'""", """'{"a": [1.0000000000000002]}'"""),
    Change(
        "GEOMETRY",
        _point(1, 0),
        _point(1.0000000000000002, 0),
        (_WKB.format("000000000000"), _WKB.format("010000000000")),
    ),
    Change("GEOMETRY", _point(1, 0), _point(1, 3857), ("", "3857"), in_companion=True),
]
ON_MYSQL_9 = [Change("VECTOR(2)", "0x0000803f", "0x0100803f", ("[1.0]", "[1.0000001192092896]"))]
ON_MARIADB = [
    Change("UUID", *(f"'123e4567-e89b-12d3-a456-42665544000{n}'" for n in (0, 1))),
    Change("INET4", "'192.0.2.0'", "'192.0.2.1'"),
    Change("INET6", "'2001:db8::2'", "'2001:db8::3'"),
]

MISSING, EXTRA = 1000, 1001


def create(changes):
    """A row for each change, with all values as before, and the row that will be extra."""
    columns = ", ".join(f"c{i} {change.type}" for i, change in enumerate(changes))
    values = ", ".join(change.before for change in changes)
    rows = ", ".join(f"({n}, 0, {values})" for n in [*range(len(changes)), EXTRA])
    return (
        "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';"
        f"CREATE TABLE types (id INT PRIMARY KEY, load_ INT, {columns}) CHARSET utf8mb4;"
        f"INSERT INTO types VALUES {rows};"
    ).encode()


def plant(changes):
    # By way of NULL, as MySQL skips an UPDATE to a value that it finds equal.
    updates = (
        f"UPDATE types SET c{i} = {value} WHERE id = {i};"
        for i, change in enumerate(changes)
        for value in ("NULL", change.after)
    )
    return "".join(updates) + f"UPDATE types SET id = {MISSING} WHERE id = {EXTRA};"


def planted(changes):
    """What verify must say, in the form of `told`."""
    found = {
        (Fault.MISSING_ROW, (str(MISSING),), None, 1, 0),
        (Fault.EXTRA_ROW, (str(EXTRA),), None, 0, 1),
    }
    for i, change in enumerate(changes):
        before, after = change.shown or (change.before.strip("'"), change.after.strip("'"))
        found.add((Fault.VALUE, (str(i),), f"c{i}{'_exact' * change.in_companion}", after, before))
    return found
