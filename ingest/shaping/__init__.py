"""The table settings that capture applies: which tables, which columns, which rows."""
