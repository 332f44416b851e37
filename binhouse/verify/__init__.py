"""Compares the views with MySQL's tables, value by value, while both go on changing.

1. Each engine works out, in SQL, a checksum of every row's key and of its values (`fields`),
   one range of keys at a time (`ranges`). A checksum that only one side has is a suspect (`tally`).
2. Lag makes suspects too, so their rows are read again, as values, until each is shown to be
   equal or different (`suspects`).

It shares no decoder, type mapping or range cutter with sync, or it would repeat their mistakes.
"""
