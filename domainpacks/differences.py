"""What changed between two packs."""

from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff
from typing import Literal, NamedTuple

from domainpacks.faults import Location
from domainpacks.overlays import BY_NAME
from domainpacks.spec import PackSpec
from hypha_core.faults import place
from hypha_core.jsontext import Json, canonical, dumps


class Change(NamedTuple):
    path: str
    kind: Literal["added", "removed", "changed"]
    before: Json = None
    after: Json = None

    def __str__(self) -> str:
        if self.kind == "added":
            return f"+ {self.path}: {dumps(self.after)}"
        if self.kind == "removed":
            return f"- {self.path}: {dumps(self.before)}"
        if isinstance(self.before, str) and isinstance(self.after, str) and "\n" in self.before + self.after:
            lines = list(unified_diff(self.before.split("\n"), self.after.split("\n"), lineterm="", n=1))[2:]
            return "\n    ".join([f"~ {self.path}:", *lines])
        return f"~ {self.path}: {dumps(self.before)} -> {dumps(self.after)}"


def between(old: PackSpec, new: PackSpec) -> list[Change]:
    """Defaults are spelt out, so that setting a limit shows what it was before."""
    return list(_changes(old.model_dump(mode="json"), new.model_dump(mode="json"), ()))


def _changes(old: Json, new: Json, location: Location) -> Iterator[Change]:
    if canonical(old) == canonical(new):
        return
    if location in BY_NAME:
        yield from _in_named(old, new, location)
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _in_mapping(old, new, location)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _in_list(old, new, location)
    else:
        yield Change(place(location), "added" if old is None else "removed" if new is None else "changed", old, new)


def _in_named(old: list[Json], new: list[Json], location: Location) -> Iterator[Change]:
    before, after = ({item["name"]: item for item in items} for items in (old, new))
    yield from _in_mapping(before, after, location)
    if [name for name in before if name in after] != [name for name in after if name in before]:
        yield Change(place(location), "changed", list(before), list(after))


def _in_mapping(old: dict[str, Json], new: dict[str, Json], location: Location) -> Iterator[Change]:
    for key in old | new:
        if key not in new:
            yield Change(place((*location, key)), "removed", before=old[key])
        elif key not in old:
            yield Change(place((*location, key)), "added", after=new[key])
        else:
            yield from _changes(old[key], new[key], (*location, key))


def _in_list(old: list[Json], new: list[Json], location: Location) -> Iterator[Change]:
    """Items are aligned first, so that one new rule does not show as a change to every rule after it."""
    matcher = SequenceMatcher(None, list(map(canonical, old)), list(map(canonical, new)))
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        gone, come = range(start, end), range(new_start, new_end)
        if len(gone) == len(come):
            for was, now in zip(gone, come, strict=True):
                yield from _changes(old[was], new[now], (*location, now))
        else:
            yield from (Change(place((*location, was)), "removed", before=old[was]) for was in gone)
            yield from (Change(place((*location, now)), "added", after=new[now]) for now in come)
