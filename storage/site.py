"""Where a store is and what its ClickHouse can do, and the definitions that follow from that.

Every CREATE and DROP is written here, so that nothing else needs to know of clusters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from changes.schema import Column, Kind
from storage import sql

DEFAULT_NAME = "binhouse"

DURABLE = {
    "fsync_after_insert": 1,
    "fsync_part_directory": 1,
    # A merge's sources are soon deleted, so what it wrote must be on disk too.
    "min_rows_to_fsync_after_merge": 1,
    "min_compressed_bytes_to_fsync_after_merge": 1,
    # Neither pays for itself on parts that are about to be merged.
    "auto_statistics_types": "",
    "enable_adaptive_codec_selection": 0,
    "min_level_for_wide_part": 1,
    # chDB would delete a merge's sources at once: see `storage.disk`. A server would keep them
    # for eight minutes, which a purge would wait for.
    "old_parts_lifetime": 5,
    "allow_nullable_key": 1,
}

# A reader's own settings must not change what FINAL means. Under readonly = 1 a view's SETTINGS
# are ignored, so views also check them.
READER_SETTINGS = {
    "do_not_merge_across_partitions_select_final": 0,
    "apply_prewhere_after_final": 0,
    "use_skip_indexes_if_final_exact_mode": 1,
}

PRUNING = {"defer_partition_pruning_after_final": 0}
"""Safe for a table with `partition_by`: see `storage.arrangement`."""

DEDUPLICATION = {
    "insert_deduplicate": 1,
    "deduplicate_blocks_in_dependent_materialized_views": 1,
    "deduplicate_insert": "enable",
    "deduplicate_insert_select": "force_enable",
}
"""For an insert with a token of its own."""

_AS_NUMBER = {Kind.DATE: "int", Kind.DATETIME: "bigint", Kind.TIMESTAMP: "bigint"}


@dataclass(frozen=True)
class Site:
    books: str = DEFAULT_NAME
    """The database of commits and catalogs. The store's other databases are named after it."""
    cluster: str = ""
    shards: int = 1
    replicated: bool = False
    """Whether a reader may meet a replica that is behind."""
    embedded: bool = True
    cloud: bool = False
    unknown_settings: frozenset[str] = frozenset()
    has_time: bool = True
    has_all_dates: bool = True
    """If not, Date32 and DateTime64 hold only the years 1900 to 2299."""
    dates_as_numbers: bool = False
    """The store was made without all dates, so it keeps days and microseconds since 1970."""

    @property
    def data(self) -> str:
        """The database of stored tables."""
        return f"{self.books}_data"

    @property
    def versions(self) -> str:
        """The database of the views that show every stored version."""
        return f"{self.books}_versions"

    @property
    def rollups(self) -> str:
        return f"{self.books}_rollups"

    @property
    def history(self) -> str:
        return f"{self.books}_history"

    @property
    def own_databases(self) -> set[str]:
        return {self.books, self.data, self.versions, self.rollups, self.history}

    @property
    def on_cluster(self) -> str:
        return f" ON CLUSTER {sql.name(self.cluster)}" if self.cluster else ""

    def book(self, name: str) -> str:
        return sql.name(self.books, name)

    def table(self, stored: str) -> str:
        return sql.name(self.data, stored)

    def parts_of(self, stored: str) -> str:
        """A condition for `system.parts` and its like."""
        return f"database = {sql.text(self.data)} AND table = {sql.text(stored)}"

    def known(self, settings: Mapping[str, object]) -> dict[str, object]:
        return {name: v for name, v in settings.items() if name not in self.unknown_settings}

    def carrier(self, column: Column) -> Column:
        """A column of the type in which this one's values are stored."""
        if column.kind is Kind.TIME:
            return replace(column, data_type="bigint", unsigned=False)
        if self.dates_as_numbers and column.kind in _AS_NUMBER:
            return replace(column, data_type=_AS_NUMBER[column.kind], unsigned=False)
        return column

    def stored_type(self, column: Column) -> str:
        return sql.stored_type(self.carrier(column))

    def create_database(self, name: str) -> str:
        return f"CREATE DATABASE IF NOT EXISTS {sql.name(name)}{self.on_cluster}"

    def drop_database(self, name: str) -> str:
        return f"DROP DATABASE IF EXISTS {sql.name(name)}{self.on_cluster}"

    def create_table(
        self,
        table: str,
        columns: str,
        layout: str,
        version: str = "",
        may_exist: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> str:
        """A ReplacingMergeTree. `layout` is its PARTITION BY and ORDER BY."""
        settings = self.known({**DURABLE, **(settings or {})})
        engine = f"ReplacingMergeTree({version})"
        if self.cluster:
            # By UUID, so that a table never inherits from a dropped one of the same name.
            place = "'/clickhouse/tables/{uuid}/{shard}', '{replica}'"
            engine = f"ReplicatedReplacingMergeTree({', '.join(filter(None, (place, version)))})"
        return (
            f"CREATE TABLE {'IF NOT EXISTS ' * may_exist}{table}{self.on_cluster} ({columns})"
            f" ENGINE = {engine} {layout} SETTINGS {sql.assignments(settings)}"
        )

    def drop_table(self, table: str, name_may_recur: bool = False) -> str:
        """A server frees the space in its own time. Waiting for that could hold up the next run.

        But a purge cannot hurry it along once another table has the name.
        """
        at_once = self.embedded or name_may_recur
        return f"DROP TABLE IF EXISTS {table}{self.on_cluster}{' SYNC' * at_once}"

    def create_view(self, view: str, text: str) -> str:
        """It shows the shard that it is read on. `text` is all that follows its name."""
        return f"CREATE OR REPLACE VIEW {view}{self.on_cluster} {text}"

    def create_sink(self, table: str, columns: str, comment: str) -> str:
        """It keeps no rows, and only passes them on to materialized views."""
        return (
            f"CREATE OR REPLACE TABLE {table}{self.on_cluster} ({columns}) ENGINE = Null"
            f" COMMENT {sql.text(comment)}"
        )

    def create_union(self, view: str, of_shard: str, comment: str) -> str:
        """What the view `of_shard`, in the database of stored tables, shows on all shards."""
        source = ", ".join(map(sql.text, (self.cluster, self.data, of_shard)))
        return (
            f"CREATE OR REPLACE TABLE {view}{self.on_cluster} AS {self.table(of_shard)}"
            f" ENGINE = Distributed({source}) COMMENT {sql.text(comment)}"
        )

    def drop_view(self, view: str) -> str:
        """Or a union. It does not wait for the queries that read it."""
        return f"DROP TABLE IF EXISTS {view}{self.on_cluster}"
