"""`extends`: a pack laid over another."""

from dataclasses import replace

from domainpacks.source import Node

BY_NAME = {("tools",), ("skills",)}
# An overlay cannot take away a rule of its base.
APPENDED = ("policy", "requires", "ensures")
# Half of one schema or call and half of another would be neither.
WHOLE = ("input", "output", "arguments")


def overlay(base: Node | None, top: Node, keys: tuple[str, ...] = ()) -> Node:
    """Mappings merge key by key, and null removes a key. Anything else replaces, unless a table above says so."""
    key = keys[-1] if keys and keys[:-1] != ("workflow", "states") else None
    if base is None or type(base.value) is not type(top.value) or key in WHOLE:
        return top
    if isinstance(top.value, dict):
        return replace(top, value=_by_key(base.value, top.value, keys))
    if isinstance(top.value, list) and keys in BY_NAME:
        return replace(top, value=_by_name(base.value, top.value, keys))
    if isinstance(top.value, list) and key in APPENDED:
        return replace(top, value=base.value + top.value)
    return top


def _by_key(base: dict[str, Node], top: dict[str, Node], keys: tuple[str, ...]) -> dict[str, Node]:
    merged = dict(base)
    for key, node in top.items():
        if node.value is None and key in base and key not in APPENDED:
            del merged[key]
        else:
            merged[key] = overlay(base.get(key), node, (*keys, key))
    return merged


def _by_name(base: list[Node], top: list[Node], keys: tuple[str, ...]) -> list[Node]:
    merged = list(base)
    positions = {name: position for position, node in enumerate(base) if (name := _name(node))}
    for node in top:
        # Taken out, so that a name which the overlay gives twice stays a duplicate for the compiler to report.
        position = positions.pop(_name(node), None)
        if position is None:
            merged.append(node)
        else:
            merged[position] = overlay(base[position], node, (*keys, "*"))
    return merged


def _name(node: Node) -> str:
    name = node.child("name")
    return name.value if name and isinstance(name.value, str) else ""
