"""The password, when it is kept out of the address and so out of the process list."""

import codecs
import os
from pathlib import Path

from changes.errors import Fatal

PASSWORD_VARIABLE = "BINHOUSE_MYSQL_PASSWORD"
FILE_VARIABLE = f"{PASSWORD_VARIABLE}_FILE"

_LONGEST_FILE = 1 << 16


def password_from_environment() -> bytes:
    given, file = os.environ.get(PASSWORD_VARIABLE, ""), os.environ.get(FILE_VARIABLE, "")
    if given and file:
        raise Fatal(f"Both {PASSWORD_VARIABLE} and {FILE_VARIABLE} are set. Unset one of them.")
    return _read(Path(file)) if file else os.fsencode(given)


def _read(file: Path) -> bytes:
    """No message names the file: the variable may hold the password by mistake."""
    try:
        with file.open("rb") as opened:
            saved = opened.read(_LONGEST_FILE + 1)
    except OSError as error:
        raise Fatal(f"Cannot read the file that {FILE_VARIABLE} names: {error.strerror}.") from None
    password = saved.removeprefix(codecs.BOM_UTF8)
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell saves text.
        password = saved.decode("utf-16", errors="replace").encode()
    lines = password.rstrip(b"\r\n").splitlines()
    if len(lines) != 1 or len(saved) > _LONGEST_FILE:
        raise Fatal(f"The file that {FILE_VARIABLE} names must hold one line: the password.")
    return lines[0]
