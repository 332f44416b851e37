"""Whether a contender's rows are MySQL's, by a checksum that each database works out itself."""

import operator
from collections.abc import Callable, Collection, Iterable
from functools import cache

from benchmarks.source import Source
from changes.errors import Fatal, Unavailable

Query = Callable[[str], str]
"""From ClickHouse's SQL to its answer, as TSV."""

# A value's text in MySQL and in ClickHouse, by its type in MySQL.
_MOMENT = ("DATE_FORMAT({}, '%Y-%m-%d %H:%i:%s.%f')", "toString(toDateTime64({}, 6, 'UTC'))")
_TEXTS = {
    "datetime": _MOMENT,
    "timestamp": _MOMENT,
    "decimal": ("round({} * 100)",) * 2,  # mysql_ch_replicator stores it as a double.
    # Pi keeps it away from whole numbers, where mysql()'s error in the last bit would show.
    "double": ("floor({} * 1000 * pi())",) * 2,
    "json": ("replace({}, ' ', '')",) * 2,  # Tools differ in their spacing.
    "mediumblob": ("CRC32({})",) * 2,
}
_PLAIN = ("CONVERT({} USING utf8mb4)", "{}")


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Fatal(f"wrong result: {what} is {found!r:.200}, not {wanted!r:.200}")


def expect_same_rows(
    source: Source,
    table: str,
    query: Query,
    rows: str = "",
    where: str = "TRUE",
    without: Collection[str] = (),
) -> None:
    """`rows` is what to select from in ClickHouse, and `where` picks MySQL's."""
    forms = {
        name: _TEXTS.get(kind, _PLAIN)
        for name, kind in column_types(source, table).items()
        if name not in without
    }

    def sums(names: Collection[str]) -> tuple[list[str], list[str]]:
        in_mysql = _checksum(forms[name][0].format(name) for name in names)
        in_clickhouse = _checksum(f"toString({forms[name][1].format(name)})" for name in names)
        return (
            query(f"{in_clickhouse} FROM {rows or f'{source.database}.{table}'}").split(),
            _answer(source, source.last_mark(), f"{in_mysql} FROM {table} WHERE {where}"),
        )

    found, wanted = sums(forms)
    expect(f"the number of rows in {table}", int(found[0]), int(wanted[0]))
    if found != wanted:
        wrong = [name for name in forms if operator.ne(*sums(["id", name]))]
        raise Fatal(f"wrong result: {table} differs from MySQL in {', '.join(wrong)}")


def shows_last_mark(source: Source, query: Query, table: str) -> bool:
    """Whether a running mirror has caught up, its copy of `table` included."""
    try:
        mark = int(query(f"SELECT max(id) FROM {source.database}.marks"))
        return mark == source.last_mark() and "1" in query(f"EXISTS {source.database}.{table}")
    except (Fatal, Unavailable):  # It is starting, or has yet to make the table.
        return False


def column_types(source: Source, table: str) -> dict[str, str]:
    columns = source.rows(
        "SELECT column_name, data_type FROM information_schema.columns"
        f" WHERE table_schema = DATABASE() AND table_name = '{table}' ORDER BY ordinal_position"
    )
    return dict(columns)


def _checksum(texts: Iterable[str]) -> str:
    listed = ", ".join(f"coalesce({text}, 'none')" for text in texts)
    return f"SELECT count(*), coalesce(sum(CRC32(concat_ws('|', {listed}))), 0)"


@cache
def _answer(source: Source, _mark: int, sql: str) -> list[str]:
    """Every write is followed by a mark, so until the next one the answer stands."""
    return [str(value) for value in source.rows(sql)[0]]
