"""Partial JSON updates, applied to the text of the document.

Edits travel as a msgpack array of [operation, path, value], with the path and the value as MySQL
prints them. Their meaning follows MySQL's sql-common/json_diff.cc.

Only the containers along a path are taken apart. All else stays the text it was, so no number or
string is ever spelled anew.
"""

import json
import re
from enum import IntEnum
from typing import Any, TypeAlias

import msgpack

from changes.errors import TableFault

Container: TypeAlias = "list[Node] | dict[bytes, Node]"
"""An array or object that was taken apart. A key is in MySQL's spelling, with its quotes."""
Node: TypeAlias = "bytes | Container"
Leg = bytes | int
"""A key, or an index, which is negative if it counts from the end."""

_DEEPEST = 128
"""MySQL stops at 100."""
_STRING = rb'"(?:[^"\\\0-\x1f]++|\\["\\bfnrt]|\\u00[01][0-9a-f])*+"'
_LEG = re.compile(rb"\.(%s)|\.([\w$\x80-\xff]+)|\[(\d{1,10})\]|\[last(?:-(\d{1,10}))?\]" % _STRING)
_KEY = re.compile(rb"(%s): " % _STRING)
_SCALAR = re.compile(rb"%s|[\w.+-]+" % _STRING)
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s)*+(?:(?P<opens>[\[{])|[\]}])' % _STRING)


class Operation(IntEnum):
    REPLACE = 0
    INSERT = 1
    REMOVE = 2


def apply_edits(before: bytes, edits: bytes) -> bytes:
    document: Node = before
    for operation, path, value in msgpack.unpackb(edits):
        document = _edited(document, operation, _legs(path), value)
    return _text(document)


def _legs(path: bytes) -> list[Leg]:
    """A path as `Json_path::to_string` prints it: `$.name."any key"[2][last-1]`."""
    legs: list[Leg] = []
    at = 1
    while leg := _LEG.match(path, at):
        quoted, name, index, from_end = leg.groups()
        if quoted or name:
            legs.append(quoted or b'"%s"' % name)
        else:
            legs.append(int(index) if index else -1 - int(from_end or 0))
        at = leg.end()
    if not (path.startswith(b"$") and legs and at == len(path) and len(legs) <= _DEEPEST):
        raise TableFault("the path in a JSON diff does not name one value")
    return legs


def _edited(node: Node, operation: Operation, legs: list[Leg], value: bytes) -> Node:
    container = _take_apart(node) if isinstance(node, bytes) else node
    leg, *deeper = legs
    if operation == Operation.INSERT and not deeper:
        return _inserted(container, leg, value)
    members: Any = container
    try:
        member = members[leg]
    except (LookupError, TypeError):
        raise TableFault("a JSON diff names a value that the document lacks") from None
    if deeper:
        members[leg] = _edited(member, operation, deeper, value)
    elif operation == Operation.REPLACE:
        members[leg] = value
    else:
        del members[leg]
    return container


def _inserted(container: Container, leg: Leg, value: bytes) -> Container:
    if isinstance(container, list) and isinstance(leg, int):
        # Beyond either end means at that end, for MySQL as for Python.
        container.insert(leg, value)
        return container
    if isinstance(container, dict) and isinstance(leg, bytes) and leg not in container:
        container[leg] = value
        return {key: container[key] for key in sorted(container, key=_key_order)}
    raise TableFault("a JSON diff inserts where the document has no room")


def _key_order(key: bytes) -> tuple[int, bytes]:
    """MySQL escapes only ASCII, so latin-1 carries the other bytes through unchanged."""
    name = json.loads(key.decode("latin-1")).encode("latin-1") if b"\\" in key else key[1:-1]
    return len(name), name


def _take_apart(text: bytes) -> Container:
    is_object = text.startswith(b"{")
    if not is_object and not text.startswith(b"["):
        raise TableFault("a JSON diff looks inside a value that is not a container")
    keys, values = [], []
    at = 1
    while at < len(text) - 1:
        if is_object:
            key = _match(_KEY, text, at)
            keys.append(key[1])
            at = key.end()
        end = _value_end(text, at)
        values.append(text[at:end])
        at = end + len(b", ")
    return dict(zip(keys, values, strict=True)) if is_object else list(values)


def _value_end(text: bytes, at: int) -> int:
    if scalar := _SCALAR.match(text, at):
        return scalar.end()
    depth = 0
    while True:
        bracket = _match(_UP_TO_BRACKET, text, at)
        at = bracket.end()
        depth += 1 if bracket["opens"] else -1
        if depth <= 0:
            return at


def _match(pattern: re.Pattern[bytes], text: bytes, at: int) -> re.Match[bytes]:
    if match := pattern.match(text, at):
        return match
    raise TableFault("a JSON document is not as MySQL prints it")


def _text(node: Node) -> bytes:
    if isinstance(node, bytes):
        return node
    if isinstance(node, list):
        return b"[%s]" % b", ".join(map(_text, node))
    return b"{%s}" % b", ".join([b"%s: %s" % (key, _text(value)) for key, value in node.items()])
