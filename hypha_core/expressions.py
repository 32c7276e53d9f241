"""CEL expressions: the guards, rules and computed arguments of a pack.

Replay evaluates them again, so the same facts must give the same value, and a limit counts work and never time.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import cel

from hypha_core import celtree
from hypha_core.celtree import Tree
from hypha_core.jsontext import Json, clean

Facts = Mapping[str, Json]

MAX_LENGTH = 2000
MAX_LOOP_DEPTH = 2
MAX_PATTERN = 256
MAX_STEPS = 100_000
# The evaluator copies the list that it is building for each item that it adds.
MAX_BUILT = 1000


class ExpressionError(Exception):
    pass


class _Program(NamedTuple):
    compiled: cel.Program
    tree: Tree
    # The keys that are read, as nested dicts. None stands for all that lies below.
    reads: dict[str, Any]
    # Set when the expression only names a value.
    path: tuple[str, ...] | None
    loops: bool


def parse(source: str) -> Tree:
    """Raises ExpressionError for bad syntax, and for an expression that could cost too much."""
    with _explained(""):
        return _program(source).tree


def evaluate(source: str, facts: Facts) -> Json:
    with _explained(f"`{source}` cannot be evaluated: "):
        program = _program(source)
        # Passing a value through the evaluator would round its large integers.
        return _follow(program.path, facts) if program.path else _settled(clean(_execute(program, facts)))


def holds(source: str, facts: Facts) -> bool | None:
    """None when the expression cannot be evaluated, or gives something other than true or false."""
    try:
        value = evaluate(source, facts)
    except ExpressionError:
        return None
    return value if isinstance(value, bool) else None


@contextmanager
def _explained(prefix: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A Rust panic arrives as a BaseException whose class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = f"there is no key {error}" if isinstance(error, KeyError) else error
        raise ExpressionError(f"{prefix}{cause}") from None


@lru_cache(maxsize=4096)
def _program(source: str) -> _Program:
    if len(source) > MAX_LENGTH:
        raise ValueError(f"An expression may have at most {MAX_LENGTH:,} characters.")
    tree = celtree.parse(source)
    if _loop_depth(tree) > MAX_LOOP_DEPTH:
        raise ValueError(f"Loops such as all() and map() may be nested at most {MAX_LOOP_DEPTH} deep.")
    for pattern in _patterns(tree):
        _check_pattern(pattern)
    metered = _metered(source, tree)
    return _Program(cel.compile(metered), tree, _nested(tree.paths()), tree.path, metered != source)


def _loop_depth(tree: Tree) -> int:
    depths = (_loop_depth(part) + (tree.is_loop and position > 0) for position, part in enumerate(tree.parts))
    return max(depths, default=0)


def _patterns(tree: Tree) -> list[Tree]:
    return [node.parts[-1] for node in tree.walk() if node.kind == "method" and node.value == "matches"]


def _check_pattern(pattern: Tree) -> None:
    if pattern.kind != "literal" or not isinstance(pattern.value, str) or len(pattern.value) > MAX_PATTERN:
        raise ValueError(f"matches() takes a pattern that is written out, of at most {MAX_PATTERN} characters.")
    try:
        cel.evaluate('"".matches(pattern)', {"pattern": pattern.value})
    except RuntimeError as error:
        cause = str(error).partition(". Check function")[0].split("\n")[-1].removeprefix("error: ").rstrip(".")
        raise ValueError(f"{pattern.value!r} is not a usable pattern: {cause}.") from None


def _metered(source: str, tree: Tree) -> str:
    """The source, with what each loop runs over passed through a `_Meter`."""
    insertions = []
    for loop in (node for node in tree.walk() if node.is_loop):
        # The dot before the loop's name: only the brackets around its target, and comments, can come first.
        dot = re.compile(r"(?:[\s)]|//.*)*").match(source, loop.parts[0].end).end()  # type: ignore[union-attr]
        builds = "true" if loop.value in ("map", "filter") else "false"
        insertions += [(loop.start, "_items(_open() ? "), (dot, f" : [], {_weight(loop)}, {builds})")]
    for position, text in sorted(insertions, reverse=True):
        source = source[:position] + text + source[position:]
    return source


def _weight(loop: Tree) -> int:
    """The steps that one item costs. A pattern is compiled anew for each, at a cost that grows with its repeats."""
    patterns = [pattern.value for body in loop.parts[1:] for pattern in _patterns(body)]
    repeats = sum(int(count) for pattern in patterns for count in re.findall(r"(\d{1,6})\s*\}", pattern))
    return 1 + 20 * (len(patterns) + repeats)


class _Meter:
    def __init__(self) -> None:
        self.steps = 0
        self.excess: str | None = None

    def open(self) -> bool:
        """CEL carries on after an error inside a loop, so once over the limit the other loops get nothing to do."""
        return self.excess is None

    def items(self, target: Any, weight: int, builds: bool) -> Any:
        if not isinstance(target, list | dict):
            return target
        self.steps += weight * len(target) + len(repr(target)) // 100
        if builds and len(target) > MAX_BUILT:
            self.excess = f"map() and filter() take at most {MAX_BUILT:,} items."
        if self.steps > MAX_STEPS:
            self.excess = f"its loops need more than {MAX_STEPS:,} steps."
        # The evaluator would visit a map's keys in another order each time.
        return [] if self.excess else sorted(target, key=str) if isinstance(target, dict) else target


def _execute(program: _Program, facts: Facts) -> Any:
    # Every fact that is passed gets converted, so pass only what is read.
    context = _selected(dict(facts), program.reads)
    if not program.loops:
        return program.compiled.execute(context)
    meter = _Meter()
    try:
        return program.compiled.execute(context | {"_open": meter.open, "_items": meter.items})
    finally:
        if meter.excess:
            raise ValueError(meter.excess)


def _nested(paths: set[tuple[str, ...]]) -> dict[str, Any]:
    rests = {first: {path[1:] for path in paths if path[0] == first} for first, *_ in paths}
    return {first: None if () in rest else _nested(rest) for first, rest in rests.items()}


def _selected(value: Json, reads: dict[str, Any] | None) -> Json:
    if reads is None or not isinstance(value, dict):
        return value
    return {key: _selected(value[key], below) for key, below in reads.items() if key in value}


def _follow(path: tuple[str, ...], facts: Facts) -> Json:
    value: Json = facts
    for key in path:
        if not isinstance(value, Mapping):
            raise KeyError(key)
        value = value[key]
    return clean(value)


def _settled(value: Json) -> Json:
    """The evaluator's maps have no order, and it turns an integer beyond 64 bits into a float."""
    if isinstance(value, dict):
        return {key: _settled(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_settled(item) for item in value]
    if isinstance(value, float) and not -(2**63) < value < 2**64:
        raise ValueError("a number beyond 64 bits can be passed on, but not computed with.")
    return value
