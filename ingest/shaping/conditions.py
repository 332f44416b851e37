"""A row filter's condition, as Arrow evaluates it and as MySQL must be asked for the same rows.

Text is compared exactly, byte by byte in UTF-8, whatever its collation.
"""

import operator
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import expressions as ast

from changes.arrow import plain_values
from changes.errors import TableFault
from changes.schema import Column, Definition, Kind
from changes.spelling import suggestion
from ingest.literals import literal
from ingest.mysql.connection import quoted

_COMPARISONS: dict[type, tuple[Callable[[Any, Any], Any], str]] = {
    ast.EQ: (operator.eq, "="),
    ast.NEQ: (operator.ne, "<>"),
    ast.LT: (operator.lt, "<"),
    ast.LTE: (operator.le, "<="),
    ast.GT: (operator.gt, ">"),
    ast.GTE: (operator.ge, ">="),
}
_TEXTS = (Kind.TEXT, Kind.ENUM, Kind.SET, Kind.IDENTIFIER)
_FORMS = (
    "compare columns with constants by = <> < <= > >= IN, BETWEEN, LIKE or IS NULL,"
    " and join those by AND, OR and NOT"
)


class _Term(NamedTuple):
    arrow: pc.Expression
    sql: str


class Condition:
    """Raises `TableFault` for one that it cannot evaluate exactly."""

    def __init__(self, text: str, definition: Definition) -> None:
        self._definition = definition
        self.columns: set[str] = set()
        """The stored names of those that it reads."""
        try:
            [tree] = sqlglot.parse(text, dialect="mysql")
        except (sqlglot.errors.SqlglotError, ValueError):
            raise TableFault(f"its where, {text}, is not one condition: {_FORMS}") from None
        self.arrow, self.sql = self._term(tree)

    def _term(self, node: Any) -> _Term:
        match node:
            case ast.Paren():
                return self._term(node.this)
            case ast.And() | ast.Or():
                return _joined(node.key, [self._term(node.this), self._term(node.expression)])
            case ast.Not():
                return _negated(self._term(node.this))
            case _ if isinstance(node, ast.Expression) and node.args.get("negate"):
                node.set("negate", None)
                return _negated(self._term(node))
            case ast.Is(expression=ast.Null()):
                column = self._column(node.this)
                return _Term(pc.field(column.stored).is_null(), f"{quoted(column.name)} IS NULL")
            case ast.In() if node.expressions:
                return self._among(self._column(node.this), node.expressions)
            case ast.Between():
                low = self._comparison(ast.GTE, node.this, node.args["low"])
                return _joined(
                    "and", [low, self._comparison(ast.LTE, node.this, node.args["high"])]
                )
            case ast.Like(expression=ast.Literal(is_string=True)):
                return self._like(self._column(node.this), node.expression.this)
            case _ if type(node) in _COMPARISONS:
                return self._comparison(type(node), node.this, node.expression)
        raise _unsupported(node)

    def _comparison(self, kind: type, left: Any, right: Any) -> _Term:
        column, (compare, sign) = self._column(left), _COMPARISONS[kind]
        value, spelled = _constant(column, right)
        arrow = compare(pc.field(column.stored), value)
        return _Term(arrow, f"{_in_mysql(column)} {sign} {spelled}")

    def _among(self, column: Column, nodes: list[Any]) -> _Term:
        values, spelled = zip(*(_constant(column, node) for node in nodes), strict=True)
        field = pc.field(column.stored)
        unknown = pa.scalar(None, pa.bool_())
        arrow = pc.if_else(field.is_valid(), field.isin(pa.array(values)), unknown)
        return _Term(arrow, f"{_in_mysql(column)} IN ({', '.join(spelled)})")

    def _like(self, column: Column, pattern: str) -> _Term:
        if column.kind not in _TEXTS:
            raise TableFault(f"its where uses LIKE on {column.name}, which is not text")
        arrow = pc.match_like(pc.field(column.stored).cast(pa.large_string()), pattern)
        text = f"CONVERT({quoted(column.name)} USING utf8mb4) COLLATE utf8mb4_bin"
        return _Term(arrow, f"{text} LIKE _utf8mb4 X'{pattern.encode().hex()}'")

    def _column(self, node: Any) -> Column:
        if not isinstance(node, ast.Column):
            raise _unsupported(node)
        if (column := self._definition.named(node.name)) is None:
            hint = suggestion(node.name, (column.name for column in self._definition.columns))
            raise TableFault(f"its where names {node.name}, which is not one of its columns.{hint}")
        self.columns.add(column.stored)
        return column


def _joined(word: str, terms: list[_Term]) -> _Term:
    join = operator.and_ if word == "and" else operator.or_
    sql = f" {word.upper()} ".join(f"({term.sql})" for term in terms)
    return _Term(reduce(join, (term.arrow for term in terms)), sql)


def _negated(term: _Term) -> _Term:
    return _Term(~term.arrow, f"NOT ({term.sql})")


def _in_mysql(column: Column) -> str:
    name = quoted(column.name)
    if column.kind in _TEXTS:
        return f"CAST(CONVERT({name} USING utf8mb4) AS BINARY)"
    return name


def _constant(column: Column, node: Any) -> tuple[pa.Scalar, str]:
    if isinstance(node, ast.Boolean):
        text = str(int(node.this))
    elif isinstance(node, ast.Neg) and isinstance(node.this, ast.Literal):
        text = f"-{node.this.this}"
    elif isinstance(node, ast.Literal):
        text = node.this
    elif isinstance(node, ast.HexString) and column.kind is Kind.BYTES:
        return pa.scalar(bytes.fromhex(node.this), pa.large_binary()), f"X'{node.this}'"
    else:
        raise _unsupported(node)
    try:
        array = pa.array([_parsed(column, text)], column.arrow_type)
    except (ValueError, ArithmeticError, pa.ArrowException):
        raise TableFault(
            f"its where compares {column.name} with {node.sql('mysql')}, which a"
            f" {column.data_type} column cannot hold"
        ) from None
    [value] = plain_values(array)
    if column.kind in _TEXTS:
        return array[0], f"X'{value.hex()}'"
    is_float = column.kind in (Kind.FLOAT, Kind.DOUBLE)
    return array[0], f"{value:.17e}" if is_float else literal(column, value)


def _parsed(column: Column, text: str) -> object:
    match column.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT:
            return int(text)
        case Kind.DECIMAL:
            return Decimal(text)
        case Kind.FLOAT | Kind.DOUBLE:
            return float(text)
        case Kind.DATE:
            return date.fromisoformat(text)
        case Kind.DATETIME | Kind.TIMESTAMP:
            moment = datetime.fromisoformat(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        case _ if column.kind in (*_TEXTS, Kind.BYTES):
            return text.encode()
    raise TableFault(f"its where can only test {column.name}, a {column.data_type}, for NULL")


def _unsupported(node: Any) -> TableFault:
    return TableFault(f"its where cannot use {node.sql('mysql') if node else 'that'}: {_FORMS}")
