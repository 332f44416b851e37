"""What a statement in the binlog does to tables. Pure functions; start at `statements.py`.

Only what can be read with certainty is followed. For all else the answer is to copy the table
again, which is always safe. MySQL has accepted each statement, so none is checked for mistakes.
"""

from ingest.ddl.create import like
from ingest.ddl.foreign_keys import renamed_table
from ingest.ddl.statements import read_statement

__all__ = ["like", "read_statement", "renamed_table"]
