"""Whether a pack's tools, and the calls that it spells out, can work."""

import re
from collections.abc import Iterator

from domainpacks import builtins
from domainpacks.checks import names
from domainpacks.checks.shapes import Shape
from domainpacks.faults import Fault, Location
from domainpacks.spec import PackSpec, Tool, ToolCall
from hypha_core.faults import nearest

# The harness gives these a meaning of their own, whether or not a pack makes use of them.
_FOR_THE_MODEL = (builtins.READ_ARTIFACT.name, builtins.LOAD_SKILL.name, builtins.CHOOSE_NEXT.name)
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def faults(spec: PackSpec) -> Iterator[Fault]:
    yield from names.repeated(("tools",), "tool", (tool.name for tool in spec.tools))
    reserved, tools = {*_FOR_THE_MODEL, *(tool.name for tool in builtins.tools_for(spec))}, callable_in(spec)
    for position, tool in enumerate(spec.tools):
        at = ("tools", position)
        if tool.name in reserved:
            yield Fault((*at, "name"), f"{tool.name!r} is the name of a built-in tool.")
        yield from _declaration(at, tool)
        yield from _path((*at, "http", "path"), tool)
        yield from _recovery(at, tool, tools)


def callable_in(spec: PackSpec) -> dict[str, Tool]:
    """The tools that a workflow, a compensation or a reconciliation may call."""
    return {tool.name: tool for tool in (*builtins.tools_for(spec), *spec.tools) if tool.name not in _FOR_THE_MODEL}


def call_faults(at: Location, call: ToolCall, tools: dict[str, Tool], original: Tool | None = None) -> Iterator[Fault]:
    """A call without `arguments` gets those of the original, or none."""
    yield from names.unknown((*at, "tool"), "tool", call.tool, tools)
    if not (target := tools.get(call.tool)):
        return
    accepted = Shape.of(target.input)
    for name in call.arguments or ():
        if not accepted.field(name):
            yield Fault((*at, "arguments", name), accepted.lacks(target.name, name))
    passed_on = Shape.of(original.input) if original and call.arguments is None else None
    for name in _required(target):
        if not (passed_on.field(name) if passed_on else name in (call.arguments or ())):
            yield Fault((*at, "arguments"), f"`{target.name}` requires the argument {name!r}.")


def _declaration(at: Location, tool: Tool) -> Iterator[Fault]:
    if tool.connection == builtins.CONNECTION:
        yield Fault((*at, "connection"), f"The connection {builtins.CONNECTION!r} is kept for built-in tools.")
    if tool.input.get("type", "object") != "object":
        yield Fault((*at, "input", "type"), "A tool's arguments are an object, so its schema's type is `object`.")
    if tool.cache and not tool.reads_only:
        yield Fault((*at, "cache"), "Only the results of a tool whose sideEffect is `none` or `read` can be reused.")
    for position, path in enumerate(tool.redact):
        if not all(path.split(".")) or re.search(r"^\$\.|\[[\d*]*\]|^\s|\s$", path):
            cause = "This would mask nothing. A path is keys joined by dots, such as cards.number; `*` is any key."
            yield Fault((*at, "redact", position), cause)


def _path(at: Location, tool: Tool) -> Iterator[Fault]:
    path, required = (tool.http and tool.http.path) or "", _required(tool)
    if re.search("[{}]", _PLACEHOLDER.sub("", path)):
        yield Fault(at, "A brace here has no partner.")
    if {".", ".."} & set(path.split("/")):
        yield Fault(at, "A path stays below its connection's URL, so it has no `.` or `..` segment.")
    for name in _PLACEHOLDER.findall(path):
        if name not in required:
            yield Fault(at, f"{{{name}}} must be listed under `required` in the tool's input.{nearest(name, required)}")


def _recovery(at: Location, tool: Tool, tools: dict[str, Tool]) -> Iterator[Fault]:
    for key, call in (("compensate", tool.compensate), ("reconcile", tool.reconcile)):
        if call is None:
            continue
        if tool.reads_only:
            yield Fault((*at, key), f"A tool that changes nothing has nothing to {key}.")
        yield from call_faults((*at, key), call, tools, tool)
        if call.tool in tools and tools[call.tool].reads_only != (key == "reconcile"):
            must = "only read" if key == "reconcile" else "change something"
            cause = f"A tool that is to {key} must {must}, but the sideEffect of `{call.tool}` is "
            yield Fault((*at, key, "tool"), f"{cause}{tools[call.tool].side_effect}.")


def _required(tool: Tool) -> list[str]:
    required = tool.input.get("required")
    return [str(name) for name in required] if isinstance(required, list) else []
