"""Finds the typos in a CEL expression, from the shapes of the facts that it will be given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from domainpacks.checks.shapes import ANY, Shape
from domainpacks.spec import SideEffect, Tool
from hypha_core import expressions
from hypha_core.celtree import Tree
from hypha_core.expressions import ExpressionError
from hypha_core.faults import nearest
from hypha_core.jsontext import Json

_TIME_PARTS = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds"
# What the evaluator provides, with the numbers of arguments that each takes.
FUNCTIONS = dict.fromkeys(
    ("has", "size", "int", "uint", "double", "string", "bytes", "type", "dyn", "timestamp", "duration"), (1,)
)
METHODS = {
    "size": (0,),
    **dict.fromkeys(("contains", "startsWith", "endsWith", "matches"), (1,)),
    **dict.fromkeys(("all", "exists", "exists_one", "existsOne", "filter"), (2,)),
    "map": (2, 3),
    **{f"get{part}": (0,) for part in _TIME_PARTS.split()},
}
TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_LITERALS = {kind: Shape.of({"type": name}) for kind, name in _JSON_TYPES.items()}


class _Scope(NamedTuple):
    facts: dict[str, Shape]
    # The tools whose calls can depend on this part of a rule.
    tools: Sequence[Tool]


def faults(source: str, facts: dict[str, Shape], *, condition: bool, tools: Sequence[Tool] | None = None) -> list[str]:
    """`tools` makes it a policy rule, which also reads `tool` and `args`."""
    try:
        tree = expressions.parse(source)
    except ExpressionError as error:
        return [str(error)]
    checker = _Checker(source, tools)
    shape = checker.shape(tree, _Scope(facts, tools or ()))
    if condition and shape.types and "boolean" not in shape.types:
        checker.faults.append("A condition must give true or false.")
    return checker.faults


class _Checker:
    def __init__(self, source: str, tools: Sequence[Tool] | None) -> None:
        self.source, self.tools = source, tools
        self.faults: list[str] = []

    def shape(self, tree: Tree, scope: _Scope) -> Shape:
        if tree.kind == "literal":
            return _LITERALS.get(type(tree.value), ANY)
        if tree.kind == "name":
            return self._name(tree.value, scope)
        if tree.kind in ("function", "method"):
            self._signature(tree)
        if tree.is_loop:
            return self._loop(tree, scope)
        shapes = [
            self.shape(part, narrowed) for part, narrowed in zip(tree.parts, self._scopes(tree, scope), strict=True)
        ]
        if tree.key is not None:
            return shapes[0].field(tree.key) or self._fault(shapes[0].lacks(self._text(tree.parts[0]), tree.key))
        if tree.kind == "operator" and tree.value in ("==", "!=", "<", "<=", ">", ">=", "in"):
            self._comparison(tree, *shapes)
        return shapes[0].item if tree.kind == "index" else ANY

    def _name(self, name: str, scope: _Scope) -> Shape:
        if name in scope.facts:
            return scope.facts[name]
        if self.tools is not None and name == "tool":
            return _tool_shape(self.tools)
        if self.tools is not None and name == "args":
            return Shape.either(Shape.of(tool.input) for tool in scope.tools) if scope.tools else ANY
        if name in TYPES:
            return ANY
        known = [*scope.facts, *(() if self.tools is None else ("tool", "args"))]
        hint = (
            nearest(name, [*known, "true", "false", "null"]) or f" It can read {', '.join(known)}; text needs quotes."
        )
        return self._fault(f"There is no {name!r} here.{hint}")

    def _signature(self, call: Tree) -> None:
        name, is_method = call.value, call.kind == "method"
        known, others = (METHODS, FUNCTIONS) if is_method else (FUNCTIONS, METHODS)
        if name not in known and name in others:
            self._fault(f"Write {name}(value)." if is_method else f"Write value.{name}(…).")
        elif name not in known:
            self._fault(f"There is no function {name!r}.{nearest(name, [*known, *others])}")
        elif len(call.parts) - is_method not in known[name]:
            self._fault(f"{name}() takes {' or '.join(map(str, known[name]))} argument(s).")

    def _loop(self, loop: Tree, scope: _Scope) -> Shape:
        target, variable, *bodies = loop.parts
        shape = self.shape(target, scope)
        for body in bodies:
            self.shape(body, scope._replace(facts=scope.facts | {str(variable.value): shape.item}))
        return shape if loop.value == "filter" and shape.types == {"array"} else ANY

    def _comparison(self, tree: Tree, left: Shape, right: Shape) -> None:
        first, second = tree.parts
        if tree.value == "in":
            for item in second.parts if second.kind == "list" else ():
                self._compare(first, left, item, exact=True)
            if first.kind == "literal" and right.types in (None, {"object"}) and not right.field(str(first.value)):
                self._fault(right.lacks(self._text(second), str(first.value)))
        else:
            self._compare(first, left, second, exact=tree.value in ("==", "!="))
            self._compare(second, right, first, exact=tree.value in ("==", "!="))

    def _compare(self, subject: Tree, shape: Shape, other: Tree, *, exact: bool) -> None:
        kind = _JSON_TYPES.get(type(other.value))
        if other.kind != "literal" or subject.kind == "literal" or not kind:
            return
        if exact and shape.values is not None and other.value not in shape.values:
            known = [value for value in dict.fromkeys(map(str, shape.values)) if value != "None"]
            hint = nearest(str(other.value), known) or (f" It is one of {', '.join(known[:12])}." if known else "")
            self._fault(f"`{self._text(subject)}` is never {other.value!r}.{hint}")
        elif shape.types and kind not in shape.types:
            types = " or ".join(sorted(shape.types))
            self._fault(f"`{self._text(subject)}` is of type {types}, but is compared with the {kind} {other.value!r}.")

    def _scopes(self, tree: Tree, scope: _Scope) -> Iterator[_Scope]:
        """In `tool.name == "refund" && args.amount > 5`, only the arguments of `refund` matter."""
        if tree.kind == "operator" and tree.value in ("&&", "||"):
            decisive = tree.value == "||"
            tools = [tool for tool in scope.tools if self._truth(tree, tool) is not decisive]
            yield from (scope._replace(tools=tools) for _ in tree.parts)
        elif tree.kind == "operator" and tree.value == "?":
            yield scope
            for other in (False, True):
                yield scope._replace(
                    tools=[tool for tool in scope.tools if self._truth(tree.parts[0], tool) is not other]
                )
        else:
            yield from (scope for _ in tree.parts)

    def _truth(self, tree: Tree, tool: Tool) -> bool | None:
        """What a condition gives for every call of a tool, if that is settled by the tool alone."""
        if tree.kind == "operator" and tree.value in ("&&", "||"):
            answers, decisive = {self._truth(part, tool) for part in tree.parts}, tree.value == "||"
            return decisive if decisive in answers else None if None in answers else not decisive
        if tree.kind == "operator" and tree.value == "!":
            return None if (answer := self._truth(tree.parts[0], tool)) is None else not answer
        text = self._text(tree)
        return expressions.holds(text, {"tool": _tool_facts(tool)}) if "tool" in text else None

    def _text(self, tree: Tree) -> str:
        return self.source[tree.start : tree.end]

    def _fault(self, cause: str) -> Shape:
        self.faults.append(cause)
        return ANY


def _tool_facts(tool: Tool) -> dict[str, Json]:
    return {"name": tool.name, "sideEffect": tool.side_effect.value, "connection": tool.connection}


def _tool_shape(tools: Sequence[Tool]) -> Shape:
    """A rule about a kind of side effect is a fair precaution, even while no tool has it."""
    return Shape.record(
        {
            "name": Shape.one_of(tool.name for tool in tools),
            "sideEffect": Shape.one_of(effect.value for effect in SideEffect),
            "connection": Shape.one_of(tool.connection for tool in tools),
        }
    )
