"""The config's ClickHouse expressions, which name columns as MySQL does."""

import re
from collections.abc import Iterable, Iterator

from changes.errors import TableFault
from changes.schema import Column, Definition
from changes.spelling import suggestion
from storage import values
from storage.site import Site

_NAME = r"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|[^\W\d][\w$]*"""
_TOKEN = re.compile(rf"""\s*('(?:[^'\\]|\\.)*'|{_NAME}|\d[\w.]*|--|/\*|//|::|\S)""", re.DOTALL)
_ALIASED = re.compile(rf"(.+)\s+AS\s+({_NAME})\s*", re.IGNORECASE | re.DOTALL)
_FORBIDDEN = {";", "--", "/*", "//", "#", "$", "{", "'", '"', "`"}
_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}


def translated(site: Site, definition: Definition, text: str) -> str:
    """In terms of the stored columns."""
    return "".join(
        f" {values.shown(site, column, '')}" if column else word[0]
        for word, column in _words(definition, enclosed(text))
    ).strip()


def mentioned(definition: Definition, texts: Iterable[str]) -> list[Column]:
    found = (column for text in texts for _, column in _words(definition, text) if column)
    return list(dict.fromkeys(found))


def column_named(definition: Definition, name: str, option: str) -> Column:
    if column := definition.named(name):
        return column
    hint = suggestion(name, [column.name for column in definition.columns])
    raise TableFault(f"{option} names {name}, which is no mirrored column.{hint}")


def with_name(text: str) -> tuple[str, str]:
    """The expression, and what follows its AS, or else its own text."""
    aliased = _ALIASED.fullmatch(text)
    expression, name = (aliased[1], aliased[2]) if aliased else (text.strip(), text.strip())
    return expression, _unquoted(name) if re.fullmatch(_NAME, name) else name


def enclosed(text: str) -> str:
    """`text`, if it cannot reach beyond the parentheses that it is put in."""
    depth = 0
    for token in _TOKEN.findall(text):
        depth += _DEPTH.get(token, 0)
        if depth < 0 or token in _FORBIDDEN:
            raise TableFault(f"its setting {text!r} has a stray {token}")
    if depth:
        raise TableFault(f"its setting {text!r} lacks a closing bracket")
    return text


def _words(definition: Definition, text: str) -> Iterator[tuple[re.Match[str], Column | None]]:
    """A column may have the name of a function, a type or a unit of time."""
    found = list(_TOKEN.finditer(text))
    around = ["", "", *(word[1].upper() for word in found), ""]
    for word, earlier, before, after in zip(found, around, around[1:], around[3:], strict=False):
        is_syntax = word[1][0] not in '`"' and (
            after == "("
            or before in ("AS", "::", ".")
            or earlier == "INTERVAL"
            or (earlier == "EXTRACT" and after == "FROM")
        )
        is_name = not is_syntax and re.fullmatch(_NAME, word[1], re.DOTALL)
        yield word, definition.named(_unquoted(word[1])) if is_name else None


def _unquoted(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in '`"' else name
