"""The JSON Schema of a pack's file, for editors."""

from functools import cache

from domainpacks.spec import PackSpec
from hypha_core.jsontext import Json


@cache
def schema() -> dict[str, Json]:
    """A file with `extends` gives only what it changes, so it is held to a copy of the format that requires nothing."""
    whole, partial = _definitions(""), _definitions("Partial")
    whole["Agent"] |= {"required": [], "oneOf": [{"required": ["instructions"]}, {"required": ["instructionsFile"]}]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Hypha Domain Pack",
        "if": {"required": ["extends"]},
        "then": {"$ref": "#/$defs/PartialPack"},
        "else": {"$ref": "#/$defs/Pack"},
        "$defs": whole | {f"Partial{name}": _optional(part) for name, part in partial.items()},
    }


def _definitions(prefix: str) -> dict[str, Json]:
    pack = PackSpec.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
    parts: dict[str, Json] = pack.pop("$defs")
    pack["properties"] |= {
        "$schema": {"type": "string"},
        "extends": {"type": "string", "description": "A relative folder or file, or id@version of a published pack."},
    }
    pack["properties"]["version"]["type"] = ["string", "number"]
    parts["Agent"]["properties"]["instructionsFile"] = {"type": "string", "description": "A file in the pack's folder."}
    return {"Pack": pack, **parts}


def _optional(part: dict[str, Json]) -> dict[str, Json]:
    """Any key may be left out, and null removes it from the base."""
    if "properties" not in part:
        return part
    properties = {key: {"anyOf": [value, {"type": "null"}]} for key, value in part["properties"].items()}
    return {**part, "type": ["object", "null"], "properties": properties, "required": []}
