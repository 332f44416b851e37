"""Runs statements on a real server and checks what `ingest.ddl` makes of the logged text."""

import re
import struct
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby

import pymysql

from changes.schema import FIRST_DAY, KINDS, Action, Column, Constant, Kind, Name
from ingest.ddl import like, read_statement, renamed_table
from ingest.ddl.effects import Alter, Create, CreateLike, Drop, Rename, Unsure
from ingest.ddl.session import Dialect, Session

_QUERY_EVENT = 2
_SIZED = ("char", "varchar", "binary", "varbinary", "bit", "decimal")
_SCALED = ("decimal", "datetime", "timestamp", "time")
_ACTIONS = {"CASCADE": Action.CASCADE, "SET NULL": Action.SET_NULL}
_LABEL_ESCAPES = {"''": "'", r"\\": "\\", r"\n": "\n", r"\r": "\r", r"\0": "\0"}

# The server cuts each down to what the column holds, so that any narrowing changes a value.
_EXTREMES = {
    "integer bit": ("1e30", "-1e30", "0"),
    "decimal": ("1e70", "-1e70", "0.123456789"),
    "float double": ("123456.789", "-0.001234", "0"),
    "year": ("2155", "1901", "0"),
    "date datetime": ("'9999-12-30 01:02:03.456789'", "'2021-02-30'", "'2021-00-01'"),
    "timestamp": ("'2037-01-01 01:02:03.456789'", "'1971-01-01'", "0"),
    "time": ("'838:59:58.456789'", "'-1:02:03.5'", "0"),
    "text": ("REPEAT('é', 400)", "'a '", "''"),
    "bytes": ("REPEAT(X'FF', 400)", "X'6120'", "''"),
    "enum set": ("1", "2", "0"),
    "json": ("'[1]'", "'null'", "'2'"),
    "geometry": ("POINT(1, 2)",) * 3,
    "vector": ("X'0000803F'",) * 3,
    "identifier": ("'::1'",) * 3,
}


class Refused(Exception):
    """The server did not accept the statement."""


class Witness:
    """Follows the tables of one database as the catalog does."""

    def __init__(self, server, database):
        self._server, self._database = server, database
        self._subject = server.connect(database).cursor()
        self._cursor = server.connect(database).cursor()
        self._rows(
            "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', sql_log_bin = 0,"
            " foreign_key_checks = 0"
        )
        self.dialect = self._dialect()
        self.tables = {}
        self.checked = Counter()

    def close(self):
        self._subject.connection.close()
        self._cursor.connection.close()

    def logged(self, sql):
        """Run a statement, and give the text and the session of each Query event."""
        old = self.dialect.mariadb or self.dialect.version < (8, 2)
        ((file, offset, *_),) = self._rows(f"SHOW {'MASTER' if old else 'BINARY LOG'} STATUS")
        try:
            self._subject.connection.query(sql if isinstance(sql, bytes) else sql.encode())
        except pymysql.MySQLError as error:
            raise Refused(sql) from error
        with (self._server.folder / "data" / file).open("rb") as binlog:
            binlog.seek(offset)
            data = binlog.read()
        events = []
        while data:
            timestamp, code, _, size, _, flags = struct.unpack_from("<IBIIIH", data)
            event, data = data[19 : size - 4], data[size:]
            if code == _QUERY_EVENT:
                (status_size,) = struct.unpack_from("<H", event, 11)
                status, rest = event[13 : 13 + status_size], event[13 + status_size :]
                database, _, text = rest.partition(b"\0")
                session = Session(self.dialect, database.decode(), status, timestamp, flags & 4 > 0)
                if text not in (b"BEGIN", b"COMMIT"):
                    events.append((text, session))
        return events

    def effects(self, sql):
        return [effect for event in self.logged(sql) for effect in read_statement(*event)]

    def follows(self, sql):
        """Whether the statement was followed in place. Fails if that was done wrongly."""
        before = {table: self._values(table, known) for table, known in self.tables.items()}
        followed = True
        for effect in self.effects(sql):
            match effect:
                case Create(name, _, define):
                    ((collation,),) = self._rows("SELECT @@collation_database")
                    followed &= self._becomes(name, define(collation))
                case CreateLike(name, other):
                    followed &= self._becomes(name, like(self.tables[other.table]))
                case Alter(name, change, new_name):
                    old = self.tables.pop(name.table, None)
                    new = old and change(old)
                    if new and new_name:
                        new = renamed_table(new, name, new_name)
                    if new:
                        assert new.key == old.key
                        self._check_rows((new_name or name).table, new, before[name.table])
                    followed &= self._becomes(new_name or name, new)
                case Rename(name, new_name):
                    new = renamed_table(self.tables.pop(name.table), name, new_name)
                    followed &= self._becomes(new_name, new)
                case Drop(name):
                    self.tables.pop(name.table, None)
                case Unsure(name):
                    followed &= self._becomes(name, None)
                case _:
                    raise AssertionError(effect)
        return followed

    def fill(self, table):
        """Rows of extreme values and of NULLs, as far as the table's constraints allow."""
        columns = [column for column in self.tables[table].columns if not column.generated]
        extremes = {kind: v for kinds, v in _EXTREMES.items() for kind in kinds.split()}
        names = ", ".join(_quoted(column.name) for column in columns)
        for i in range(4):
            values = ", ".join(
                "NULL" if i == 3 and column.nullable else extremes[column.kind][i % 3]
                for column in columns
            )
            with suppress(pymysql.MySQLError):
                self._rows(f"INSERT IGNORE INTO {_quoted(table)} ({names}) VALUES ({values})")

    def _becomes(self, name, definition):
        self.tables.pop(name.table, None)
        if definition:
            self._check_shape(name.table, definition)
            self._check_defaults(name.table, definition)
            self.tables[name.table] = definition
        return definition is not None

    def _check_shape(self, table, definition):
        ((engine, collation),) = self._rows(
            "SELECT engine, table_collation FROM information_schema.tables"
            " WHERE table_schema = DATABASE() AND table_name = %s",
            table,
        )
        assert (definition.engine, definition.collation) == (engine.lower(), collation)
        bare = [replace(c, stored="", default=None, backfill=None) for c in definition.columns]
        columns = self._columns(table)
        assert bare == columns, [(a, b) for a, b in zip(bare, columns, strict=False) if a != b]
        names = {column.stored: column.name for column in definition.columns}
        assert len(names) == len(definition.columns) <= definition.columns_ever
        key = [names[stored] for stored in definition.key if not definition.keyless]
        assert (definition.key_index, key) == self._key(table)
        assert self._foreign_keys(table) == {
            key.name: (
                [names[stored] for stored in key.columns],
                key.parent,
                [name.lower() for name in key.parent_columns],
                (key.on_delete, key.on_update),
            )
            for key in definition.foreign_keys
        }

    def _check_defaults(self, table, definition):
        if definition.engine != "innodb":
            return
        self._rows("BEGIN")
        try:
            self._rows(f"DELETE FROM {_quoted(table)}")
            self._rows(f"INSERT INTO {_quoted(table)} () VALUES ()")
            stored = self._values(table, definition)
        except pymysql.MySQLError:
            return  # A check refuses the row, or a geometry has no default.
        finally:
            self._rows("ROLLBACK")
        for column in definition.columns:
            if column.default is not None:
                assert repr([column.default]) == repr(stored[column.stored]), (column, stored)
                self.checked["defaults"] += 1

    def _check_rows(self, table, definition, before):
        count = len(next(iter(before.values())))
        for stored, values in self._values(table, definition).items():
            column = definition.by_stored[stored]
            if stored in before:
                expected = Counter(_unscaled(value) for value in before[stored])
                assert Counter(map(_unscaled, values)) == expected, (column, expected, values)
                self.checked["kept values"] += count
            else:
                assert repr(values) == repr([column.backfill] * count), (column, values)
                self.checked["backfills"] += count

    def _values(self, table, definition):
        selected = ", ".join(map(_selection, definition.columns))
        rows = self._rows(f"SELECT {selected} FROM {_quoted(table)}")
        return {
            column.stored: [_constant(column, row[i]) for row in rows]
            for i, column in enumerate(definition.columns)
        }

    def _columns(self, table):
        rows = self._rows(
            "SELECT column_name, data_type, is_nullable = 'YES', column_type,"
            " COALESCE(character_maximum_length, numeric_precision),"
            " COALESCE(numeric_scale, datetime_precision), collation_name, generation_expression"
            " FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = %s"
            " ORDER BY ordinal_position",
            table,
        )
        return [
            Column(
                name,
                "",
                data_type,
                bool(nullable),
                unsigned=KINDS[data_type] is Kind.INTEGER and "unsigned" in full,
                length=length if data_type in _SIZED else 0,
                scale=scale if data_type in _SCALED else 0,
                collation=collation or "",
                labels=_labels(full),
                generated=bool(expression),
            )
            for name, data_type, nullable, full, length, scale, collation, expression in rows
        ]

    def _key(self, table):
        """SHOW INDEX keeps the server's own order."""
        for name, group in groupby(self._rows(f"SHOW INDEX FROM {_quoted(table)}"), lambda r: r[2]):
            parts = list(group)
            if not any(int(part[1]) or part[9] or not part[4] for part in parts):
                return name, [part[4] for part in parts]
        return "", []

    def _foreign_keys(self, table):
        where = " WHERE constraint_schema = DATABASE() AND table_name = %s"
        rules = self._rows(
            "SELECT constraint_name, delete_rule, update_rule"
            " FROM information_schema.referential_constraints" + where,
            table,
        )
        parts = rules and self._rows(
            "SELECT constraint_name, column_name, referenced_table_schema, referenced_table_name,"
            f" referenced_column_name FROM information_schema.key_column_usage {where}"
            " AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
            table,
        )
        keys = {}
        for name, *actions in rules:
            own = [part for part in parts if part[0] == name]
            keys[name] = (
                [part[1] for part in own],
                Name(*own[0][2:4]),
                [part[4].lower() for part in own],
                tuple(_ACTIONS.get(action, Action.NOTHING) for action in actions),
            )
        return keys

    def _dialect(self):
        ((version, engine),) = self._rows("SELECT VERSION(), @@default_storage_engine")
        charsets = self._rows("SHOW CHARACTER SET")
        return Dialect(
            mariadb="MariaDB" in version,
            version=tuple(map(int, re.findall(r"\d+", version)[:3])),
            lower_case_names=False,
            collations={row[2]: row[0] for row in self._rows("SHOW COLLATION") if row[2]},
            default_collations={row[0]: row[2] for row in charsets},
            charset_widths={row[0]: row[3] for row in charsets},
            default_engine=engine,
            decode=self._decode,
        )

    def _decode(self, data, charset):
        text = f"CONVERT(CONVERT(X'{data.hex()}' USING {charset}) USING utf8mb4)"
        return self._rows(f"SELECT {text}")[0][0]

    def _rows(self, sql, *args):
        self._cursor.execute(sql, args or None)
        return self._cursor.fetchall()


def _quoted(name):
    return "`" + name.replace("`", "``") + "`"


def _labels(column_type):
    return tuple(
        re.sub(r"''|\\.", lambda escape: _LABEL_ESCAPES[escape[0]], label)
        for label in re.findall(r"'((?:''|[^'])*)'", column_type)
    )


def _selection(column):
    name = _quoted(column.name)
    if column.kind in (Kind.INTEGER, Kind.YEAR, Kind.BIT, Kind.DECIMAL):
        return f"CONCAT({name} + 0)"
    if column.kind in (Kind.FLOAT, Kind.DOUBLE):
        return f"CAST({name} AS DOUBLE)"
    if column.kind in (Kind.BYTES, Kind.GEOMETRY, Kind.VECTOR):
        return f"CAST({name} AS BINARY)"
    return f"CAST(CONVERT(CONCAT({name}) USING utf8mb4) AS BINARY)"


def _constant(column, value):
    if value is None:
        return Constant(None)
    microsecond = timedelta(microseconds=1)
    match column.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT:
            return Constant(int(value))
        case Kind.TIME:
            hours, minutes, seconds = map(Decimal, value.decode().lstrip("-").split(":"))
            length = int((hours * 3600 + minutes * 60 + seconds) * 1_000_000)
            return Constant(-length if value.startswith(b"-") else length)
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP:
            try:
                since, exact = datetime.fromisoformat(value.decode()) - datetime(1970, 1, 1), b""
            except ValueError:
                since, exact = timedelta(days=FIRST_DAY), value
            return Constant(since.days if column.kind is Kind.DATE else since // microsecond, exact)
    return Constant(value)


def _unscaled(constant):
    """Without the zeros that a larger scale adds."""
    value = Decimal(constant.value) if isinstance(constant.value, str) else constant.value
    exact = constant.exact.rstrip(b"0").rstrip(b".") if b"." in constant.exact else constant.exact
    return value, exact
