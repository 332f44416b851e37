"""The outer layer of every record: a format version and a checksum around named fields."""

from typing import Any

import msgpack
from xxhash import xxh3_64_intdigest

from changes.errors import Fatal

FORMAT = 1


class Broken(Exception):
    """The stream cannot be followed any further."""

    def __init__(self, problem: str, offset: int = 0, forked: bool = False) -> None:
        super().__init__(problem)
        self.offset = offset
        """It can be joined again from here on."""
        self.forked = forked
        """What was read before may not be part of the topic's history."""


def seal(fields: dict[str, Any]) -> tuple[bytes, int]:
    """A record's value, and its checksum."""
    body = msgpack.packb(fields)
    checksum = xxh3_64_intdigest(body)
    return msgpack.packb({"binhouse": FORMAT, "xxh3": checksum, "body": body}), checksum


def unseal(offset: int, value: bytes) -> tuple[dict[str, Any], int]:
    """A record's fields, and its checksum."""
    try:
        envelope = msgpack.unpackb(value)
        if (version := envelope["binhouse"]) > FORMAT:
            raise Fatal(
                f"The record at offset {offset} has format {version}, and this binhouse reads only"
                f" format {FORMAT}. Upgrade binhouse."
            )
        if xxh3_64_intdigest(envelope["body"]) != envelope["xxh3"]:
            raise Broken(f"the record at offset {offset} is corrupt: its checksum is wrong", offset)
        return msgpack.unpackb(envelope["body"]), envelope["xxh3"]
    except (KeyError, TypeError, ValueError) as error:
        raise unreadable(offset) from error


def unreadable(offset: int) -> Broken:
    return Broken(f"the record at offset {offset} is corrupt, or is not from binhouse", offset)
