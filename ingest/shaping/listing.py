"""The tables that MySQL has in the mirrored databases."""

from changes.schema import Name
from ingest.mysql.server import Server
from ingest.shaping.rules import Rules


def databases(server: Server, rules: Rules) -> list[str]:
    found = server.connection.rows("SHOW DATABASES") if rules.databases else []
    return sorted({rules.database, *filter(rules.mirrors_database, (name for (name,) in found))})


def table_names(server: Server, rules: Rules) -> set[Name]:
    """Those that the config leaves out, too."""
    found = server.connection.rows(
        "SELECT table_schema, table_name FROM information_schema.tables"
        " WHERE table_schema IN %s AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
        [databases(server, rules)],
    )
    fold = server.dialect.folded
    names = (Name(fold(database), fold(table)) for database, table in found)
    return {name for name in names if rules.mirrors_database(name.database)}
