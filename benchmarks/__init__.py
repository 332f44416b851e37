"""binhouse and its peers, side by side on one MySQL. Run with `make bench`."""
