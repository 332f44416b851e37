"""Whether a contender's rows are MySQL's, by a checksum that each database works out itself."""

from collections.abc import Callable, Collection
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
    "decimal": ("floor({} * 100)",) * 2,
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
    texts = [
        [form.format(name) for form in _TEXTS.get(kind, _PLAIN)]
        for name, kind in column_types(source, table).items()
        if name not in without
    ]
    in_mysql = _checksum([f"coalesce({text}, 'none')" for text, _ in texts])
    in_clickhouse = _checksum([f"coalesce(toString({text}), 'none')" for _, text in texts])
    found = query(f"{in_clickhouse} FROM {rows or f'{source.database}.{table}'}").split()
    wanted = _answer(source, source.last_mark(), f"{in_mysql} FROM {table} WHERE {where}")
    expect(f"the count and checksum of {table}", found, wanted)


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


def _checksum(texts: list[str]) -> str:
    return f"SELECT count(*), coalesce(sum(CRC32(concat_ws('|', {', '.join(texts)}))), 0)"


@cache
def _answer(source: Source, _mark: int, sql: str) -> list[str]:
    """Every write is followed by a mark, so until the next one the answer stands."""
    return [str(value) for value in source.rows(sql)[0]]
