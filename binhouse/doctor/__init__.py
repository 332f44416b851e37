"""`binhouse doctor`: all that would stop a sync or hold a table, at once. It changes nothing."""
