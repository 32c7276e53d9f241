"""What is wrong with a pack, and where."""

from collections.abc import Iterable
from typing import NamedTuple

from hypha_core.faults import place

# The keys and positions that lead to a value in a pack.
Location = tuple[str | int, ...]

MAX_FAULTS = 100


class Fault(NamedTuple):
    location: Location
    cause: str
    file: str | None = None
    # Until the file is known, a line counts within the text at `location`.
    line: int | None = None

    def __str__(self) -> str:
        origin = self.file and (f"{self.file}:{self.line}" if self.line else self.file)
        return ": ".join(filter(None, (origin, place(self.location), self.cause)))


class PackError(Exception):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(dict.fromkeys(faults))[:MAX_FAULTS]
        super().__init__("\n".join(map(str, self.faults)))


def refusal(file: str, line: int | None, cause: str) -> PackError:
    """For a fault in a file's text rather than at a key."""
    return PackError([Fault((), cause, file, line)])
