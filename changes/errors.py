"""Every expected failure is one of three kinds, and each kind has one policy."""


class Unavailable(Exception):
    """May pass by itself: start again from the last commit."""


class TableFault(Exception):
    """Concerns one table: copy it again or hold it, and let the others go on."""


class Fatal(Exception):
    """Needs a person: stop. The message names the cause and the fix."""


class InUse(Fatal):
    """The target has another writer."""
