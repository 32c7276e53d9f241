"""Names that must exist, and names that must be used once."""

from collections.abc import Collection, Iterable, Iterator

from domainpacks.faults import Fault, Location
from hypha_core.faults import nearest


def unknown(location: Location, noun: str, name: str, known: Collection[str]) -> Iterator[Fault]:
    if name not in known:
        yield Fault(location, f"There is no {noun} {name!r}.{nearest(name, known)}")


def repeated(location: Location, noun: str, names: Iterable[str]) -> Iterator[Fault]:
    seen = set()
    for position, name in enumerate(names):
        if name in seen:
            yield Fault((*location, position), f"There is already a {noun} {name!r}.")
        seen.add(name)
