"""Helps with a name that was misspelt."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0.4)
    return f" Did you mean {nearest[0]}?" if nearest else ""
