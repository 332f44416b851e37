"""A password that is kept out of the address, and so out of the process list."""

import codecs
import os
from pathlib import Path

from changes.errors import Fatal

MYSQL = "BINHOUSE_MYSQL_PASSWORD"
KAFKA = "BINHOUSE_KAFKA_PASSWORD"
CLICKHOUSE = "BINHOUSE_CLICKHOUSE_PASSWORD"

_LONGEST_FILE = 1 << 16


def from_environment(variable: str) -> bytes:
    """The variable's value, or the line in the file that `variable_FILE` names."""
    given, file = os.environ.get(variable, ""), os.environ.get(f"{variable}_FILE", "")
    if given and file:
        raise Fatal(f"Both {variable} and {variable}_FILE are set. Unset one of them.")
    return _read(Path(file), f"{variable}_FILE") if file else os.fsencode(given)


def text_from_environment(variable: str) -> str:
    try:
        return from_environment(variable).decode()
    except UnicodeError:
        raise Fatal(f"The password in {variable} or its file must be UTF-8.") from None


def _read(file: Path, variable: str) -> bytes:
    """No message names the file: the variable may hold the password by mistake."""
    try:
        with file.open("rb") as opened:
            saved = opened.read(_LONGEST_FILE + 1)
    except OSError as error:
        raise Fatal(f"Cannot read the file that {variable} names: {error.strerror}.") from None
    password = saved.removeprefix(codecs.BOM_UTF8)
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell saves text.
        password = saved.decode("utf-16", errors="replace").encode()
    lines = password.rstrip(b"\r\n").splitlines()
    if len(lines) != 1 or len(saved) > _LONGEST_FILE:
        raise Fatal(f"The file that {variable} names must hold one line: the password.")
    return lines[0]
