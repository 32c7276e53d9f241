"""Finds the typos in a template, from the shapes of the facts that it will be given."""

from jinja2 import nodes

from domainpacks import templating
from domainpacks.checks.shapes import ANY, Shape
from hypha_core.faults import nearest

Scope = dict[str, Shape]


def faults(source: str, facts: Scope) -> list[tuple[str, int | None]]:
    """Each cause, with its line in the template."""
    try:
        tree = templating.parse(source)
    except templating.TemplateError as error:
        return [(str(error), error.line)]
    checker = _Checker()
    checker.shape(tree, dict(facts))
    return checker.faults


class _Checker:
    def __init__(self) -> None:
        self.faults: list[tuple[str, int | None]] = []

    def shape(self, node: nodes.Node, scope: Scope) -> Shape:
        match node:
            case nodes.Name():
                hint = "" if node.name in scope else nearest(node.name, scope) or f" It can read {', '.join(scope)}."
                return scope.get(node.name) or self._fault(node, f"There is no {node.name!r} here.{hint}")
            case nodes.Getattr(node=target, attr=key) | nodes.Getitem(node=target, arg=nodes.Const(value=str(key))):
                shape = self.shape(target, scope)
                return shape.field(key) or self._fault(node, shape.lacks(_text(target), key))
            case nodes.Getitem(arg=nodes.Const()):
                return self.shape(node.node, scope).item
            case nodes.For():
                self._loop(node, scope)
            case nodes.Assign():
                scope |= _bound(node.target, self.shape(node.node, scope))
            case nodes.Call(node=called):
                self._all([called.node, *node.args] if isinstance(called, nodes.Getattr) else node.args, scope)
            case _:
                self._all(list(node.iter_child_nodes()), scope)
        return ANY

    def _loop(self, loop: nodes.For, scope: Scope) -> None:
        inner = scope | {"loop": ANY} | _bound(loop.target, self.shape(loop.iter, scope).item)
        self._all([*filter(None, [loop.test]), *loop.body], inner)
        self._all(loop.else_, dict(scope))

    def _all(self, children: list[nodes.Node] | list[nodes.Expr], scope: Scope) -> None:
        for child in children:
            self.shape(child, scope)

    def _fault(self, node: nodes.Node, cause: str) -> Shape:
        self.faults.append((cause, node.lineno))
        return ANY


def _bound(target: nodes.Node, shape: Shape) -> Scope:
    if isinstance(target, nodes.Name):
        return {target.name: shape}
    return {name.name: ANY for name in target.find_all(nodes.Name)}


def _text(node: nodes.Node) -> str:
    if isinstance(node, nodes.Getattr):
        return f"{_text(node.node)}.{node.attr}"
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        return f"{_text(node.node)}[{node.arg.value!r}]"
    return node.name if isinstance(node, nodes.Name) else "…"
