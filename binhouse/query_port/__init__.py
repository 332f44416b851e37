"""`--query-port`: ClickHouse's HTTP interface to a folder, for readers who must only read.

chDB has no users or grants, and under `readonly` it still reads and writes files. So the engine
first parses a statement without running it, and `guard` admits only what it knows to be harmless.
"""
