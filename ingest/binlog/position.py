"""A place in one server's binlog."""

from dataclasses import dataclass, field

FIRST_OFFSET = 4
LAST_START = (1 << 32) - 1
"""A request for the binlog has four bytes for its offset."""


@dataclass(frozen=True, order=True)
class Position:
    """Comparable only within one server's binlog."""

    file_number: int
    offset: int
    file: str = field(compare=False)

    @staticmethod
    def of(file: str, offset: int) -> "Position":
        return Position(int(file.rpartition(".")[2]), offset, file)

    def plain(self) -> tuple[str, int]:
        return self.file, self.offset

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"
