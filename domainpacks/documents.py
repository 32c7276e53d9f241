"""A pack as one document: what a file or a request holds before it is compiled."""

import re
from collections.abc import Callable
from dataclasses import replace

from domainpacks import parsing
from domainpacks.overlays import overlay
from domainpacks.source import Node
from hypha_core.jsontext import Json

# Gives the document of a published pack's version, if there is one.
Lookup = Callable[[str, str], Json | None]

PUBLISHED = re.compile(r"([a-z0-9][a-z0-9_-]*)@([^/\\@]+)")


def parse(data: bytes, file: str) -> Node:
    root = parsing.parse(parsing.decode(data, file), file)
    if not isinstance(root.value, dict):
        raise root.refusal("A pack is a mapping, with keys such as id, version and agent.")
    # An editor finds the format's schema by this key.
    root.value.pop("$schema", None)
    for key in ("id", "version"):
        if (node := root.child(key)) and node.spelling:
            root.value[key] = replace(node, value=node.spelling)
    return root


def take_base(root: Node) -> Node | None:
    """Remove `extends` and return it."""
    base: Node | None = root.value.pop("extends", None)
    if base and not (isinstance(base.value, str) and base.value):
        raise base.refusal("`extends` is a folder or file beside this one, or id@version of a published pack.")
    return base


def published_base(base: Node, lookup: Lookup | None) -> Node:
    match = PUBLISHED.fullmatch(base.value)
    if not match:
        raise base.refusal("Here `extends` is id@version of a published pack. `hypha pack publish` takes folders.")
    if lookup is None:
        raise base.refusal(f"{base.value} is a published pack, which only an installation can look up.")
    if (document := lookup(match[1], match[2])) is None:
        raise base.refusal(f"{base.value} has not been published.")
    return Node.of(document, base.value)


def read(data: bytes, file: str, lookup: Lookup | None = None) -> Node:
    """A document that refers to no file."""
    root = parse(data, file)
    base = take_base(root)
    return overlay(published_base(base, lookup), root) if base else root
