"""From the bytes of the binlog to whole transactions and their rows."""
