"""Seeded JSON documents that reach every type and escape."""

import math
import struct

KEYS = ["a", "b", "ab", "", " ", "é", "zz", 'q"', "\\", "\n", "\x01", "😀", "a.b", "1", "$_", "[0]"]
_PIECES = [
    "word ",
    "a longer run of text",
    '"',
    "\\",
    "\0",
    "\x1f",
    "\x7f",
    "\t",
    "é",
    "😀",
    "]}, ",
]


def random_double(chance):
    if chance.random() < 0.3:
        value = struct.unpack("<d", chance.randbytes(8))[0]
        return value if math.isfinite(value) else 0.0
    digits = chance.randrange(10 ** chance.randint(1, 17))
    return float(f"{chance.choice('+-')}{digits}e{chance.randint(-32, 18)}")


def random_document(chance, depth=3):
    kind = chance.randrange(6 if depth else 4)
    if kind == 0:
        return chance.choice([None, True, False])
    if kind == 1:
        return chance.choice([1, -1]) * chance.getrandbits(chance.choice([3, 15, 16, 31, 32, 63]))
    if kind == 2:
        return random_double(chance)
    if kind == 3:
        return "".join(chance.choices(_PIECES, k=chance.randrange(6)))
    return random_container(chance, depth)


def random_container(chance, depth=3):
    values = [random_document(chance, depth - 1) for _ in range(chance.randrange(7))]
    if chance.random() < 0.4:
        return values
    return dict(zip(chance.sample(KEYS, len(values)), values, strict=True))
