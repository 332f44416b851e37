"""ClickHouse over HTTP: one server, ClickHouse Cloud, or a cluster."""
