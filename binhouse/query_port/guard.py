"""Judges a statement by the syntax tree that the engine made of it. No I/O.

Each list names what is allowed, so that what a later ClickHouse adds is refused.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

Node = dict[str, Any]

HOME = "information_schema"
"""The current database unless a reader names one. In `default`, any file is a table."""

_STATEMENTS = {
    "SelectWithUnionQuery", "SelectQuery", "SelectIntersectExceptQuery", "TablesInSelectQuery",
    "ShowTablesQuery", "ShowColumnsQuery", "ExplainQuery",
}  # fmt: skip
_TABLE_FUNCTIONS = {"numbers", "zeros", "generate_series", "generateseries", "view"}
_SYSTEM_TABLES = {
    "aggregate_function_combinators", "build_options", "collations", "columns", "contributors",
    "data_skipping_indices", "data_type_families", "databases", "formats", "functions", "keywords",
    "numbers", "one", "parts", "settings", "table_engines", "table_functions", "tables",
    "time_zones", "zeros",
}  # fmt: skip
_CATEGORIES = {
    "Aggregate Functions", "Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional",
    "Dates and Times", "Distance", "Encoding", "Encryption", "Financial", "Geo", "Geo Polygon",
    "Hash", "IP Address", "JSON", "Logical", "Map", "Mathematical", "Null", "Random Number",
    "Rounding", "String", "String Replacement", "String Search", "String Splitting", "Time Window",
    "Tuple", "Type Conversion", "ULID", "URL", "UUID", "Window Functions",
}  # fmt: skip
_OTHER_FUNCTIONS = re.compile(
    r"_CAST|bar|byteSize|caseWithExpression|countDigits|current(Database|Schemas|User)"
    r"|defaultValueOf\w+|displayName|(finalize|initialize)Aggregation|formatReadable\w+"
    r"|getSetting|getSubcolumn|identity|ignore|isConstant|MAC\w+|materialize|nested"
    r"|parse(ReadableSize\w*|TimeDelta)|revision|rowNumberIn\w+|sleep(EachRow)?|throwIf"
    r"|to(Column)?TypeName|transform|uptime|variant(Element|Type)|version|visibleWidth"
)
_SETTINGS = re.compile(
    r"output_format_(arrow|csv|decimal|json|parquet|pretty|tsv)_\w+|date_time_(in|out)put_format"
    r"|cast_string_to_dynamic_use_inference|cast_keep_nullable|format_csv_delimiter"
    r"|join_use_nulls|max_block_size|max_execution_time|max_result_rows|session_timezone"
)
_FORMATS = re.compile(
    r"(csv|json|pretty|rowbinary|tabseparated|tsv)\w*|arrow(stream)?|markdown|native|ndjson|null"
    r"|odbcdriver2|parquet|values|vertical|xml",
    re.IGNORECASE,
)


class Refused(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Code: 164. DB::Exception: This port only reads the mirror, and refuses {what}."
            " (READONLY)"
        )


class Function(NamedTuple):
    """As in system.functions."""

    name: str
    alias_to: str
    category: str
    higher_order: bool


class Guard:
    def __init__(self, functions: Iterable[Function], table_functions: Iterable[str]) -> None:
        """Any other name is an aggregate with a combinator, or a view that takes parameters."""
        known = {function.name: function for function in functions}
        self._refused = {name.lower() for name in table_functions} - _TABLE_FUNCTIONS
        self._higher_order = set()
        for name, function in known.items():
            meant = known.get(function.alias_to, function)
            if not (meant.category in _CATEGORIES or _OTHER_FUNCTIONS.fullmatch(meant.name)):
                self._refused.add(name.lower())
            if meant.higher_order:
                self._higher_order.add(name.lower())

    def check(self, tree: Node, parameters: Mapping[str, str]) -> None:
        if tree["type"] not in _STATEMENTS:
            raise Refused("any statement but SELECT, SHOW, DESCRIBE, EXISTS and EXPLAIN")
        for node in nodes(tree):
            if "out_file" in node:
                raise Refused("INTO OUTFILE")
            if "format_ast" in node:
                check_format(node["format_ast"]["name"])
            match node.get("type", ""):
                case "Function":
                    self._check_call(node)
                case "ColumnsApplyTransformer":
                    self._check_function(node.get("func_name", ""))
                case "Identifier" | "TableIdentifier":
                    _check_name(node.get("name_parts", []))
                case "QueryParameter" if node["param_type"].strip().lower() == "identifier":
                    check_database(parameters.get(node["name"], ""))
                case "SetQuery":
                    for key in node.keys() - {"type", "changes"}:
                        raise Refused(key.replace("_", " "))
                    for change in node.get("changes", ()):
                        check_setting(change["name"])
                case kind if kind.endswith("Query") and kind not in _STATEMENTS:
                    raise Refused("a statement of that kind")

    def _check_call(self, call: Node) -> None:
        name, arguments = call["name"], call.get("arguments", {}).get("children", [])
        first = arguments[0] if arguments else {}
        # Also the name of a table function, whose first argument never has a brace.
        if name.lower() == "format" and "{" in str(first.get("value", {}).get("value")):
            return
        self._check_function(name)
        if name.lower() in self._higher_order and arguments[1:] and first["type"] == "Identifier":
            raise Refused(f"a bare name as the function of {name}. Write a lambda")

    def _check_function(self, name: str) -> None:
        if name.lower() in self._refused:
            raise Refused(f"the function {name}")
        _check_name(name.split("."))


def nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        if isinstance(found := waiting.pop(), dict):
            yield found
            waiting += found.values()
        elif isinstance(found, list):
            waiting += found


def check_setting(name: str) -> None:
    if not _SETTINGS.fullmatch(name):
        raise Refused(f"the setting {name}")


def check_format(name: str) -> None:
    if not _FORMATS.fullmatch(name):
        raise Refused(f"the format {name}")


def check_database(name: str) -> None:
    if name.partition(".")[0] in ("default", "system"):
        raise Refused(f"{name} in that place")


def _check_name(parts: list[str]) -> None:
    """Wherever it stands, as a table can also follow IN."""
    if parts[1:] and not (parts[0] == "system" and parts[1] in _SYSTEM_TABLES):
        check_database(".".join(parts))
