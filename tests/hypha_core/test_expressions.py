import cel
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypha_core import expressions
from hypha_core.expressions import ExpressionError, evaluate, holds, parse

FACTS = {"a": {"n": 3, "s": "x.map(", "l": [1, 2, 3], "m": {"k": 1}}}
ATOMS = ["a.n", 'a["s"]', "a.l", "a.m.k", "a.no", "x", "1", "2u", ".5", "true", "null", r"r'\'", '"""a"(\'"""', r'"\""']
FORMS = [
    *(f"{{}} {sign} {{}}" for sign in ("&&", "||", "==", "<", "in", "+", "*", "-")),
    *("({})", "!({})", "[{}, {},]", "{{'k': {}}}", "({}) ? ({}) : {}", "size({})", "({})[{}]", "{} // ).map(\n"),
    *("a.l.all(x, {})", "([{}]) . map(x, {})", "(a.l).filter(x, {}).exists(x, {})", "(a.l // c\n).exists_one(x, {})"),
]
sources = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=12,
)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception:
        return "fails"


@given(sources)
@settings(max_examples=300)
def test_metering_and_passing_only_what_is_read_change_no_value(source):
    if outcome(parse, source) == "fails":
        with pytest.raises(ExpressionError, match="nested at most 2"):
            parse(source)
    else:
        assert outcome(evaluate, source, FACTS) == outcome(cel.evaluate, source, FACTS)


@given(st.lists(st.sampled_from([*ATOMS, *"()[]{}.,:?!-'\"\\ ", "&&", "has", "map", "\0", "é"]), max_size=8))
@settings(max_examples=300)
def test_any_text_gives_an_answer_or_doubt(pieces):
    assert holds("".join(pieces), FACTS) in (True, False, None)


def test_a_map_is_visited_and_returned_in_one_order():
    facts = {"m": dict.fromkeys("zqabcdm", 1)}
    assert evaluate("m.map(key, key)", facts) == list(evaluate("[m][0]", facts)) == sorted(facts["m"])


def test_a_large_integer_is_passed_on_intact_or_not_at_all():
    facts = {"result": {"id": 10**30 + 1, "huge": 10**400, "n": 1}}
    assert evaluate("result.id", facts) == 10**30 + 1
    assert holds("result.n == 1", facts)
    with pytest.raises(ExpressionError, match="beyond 64 bits"):
        evaluate('{"id": result.id}', facts)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("1" + " " * 2000, "at most 2,000 characters"),
        ("1" + "+1" * 900, "at most 64 levels"),
        ("!" * 1900 + "true", "at most 64 levels"),
        ("l.all(x, l.all(y, l.all(z, true)))", "nested at most 2"),
        ("s.matches(s)", "written out"),
        (f"s.matches('{'a' * 257}')", "at most 256"),
        ("s.matches('(')", "unclosed group"),
        ("s.matches('(a{1000}){1000}')", "exceeds size limit"),
        ("l.exists(x, l.exists(y, false))", "more than 100,000 steps"),
        ("l.exists(x, s.matches('a'))", "more than 100,000 steps"),
        ("l.map(x, x) == [] || true", "at most 1,000 items"),
        ("[s]" + ".map(x, x + x + x + x)" * 40, "more than 100,000 steps"),
    ],
    ids=range(12),
)
def test_a_costly_expression_is_refused(source, cause):
    with pytest.raises(ExpressionError, match=cause):
        evaluate(source, {"l": list(range(20_000)), "s": "text"})


def test_a_panic_is_an_error_but_an_interrupt_is_not(monkeypatch):
    def execute(*_):
        raise raised

    monkeypatch.setattr(expressions, "_execute", execute)
    raised = type("PanicException", (BaseException,), {})("overflow")
    assert holds("1 == 1", {}) is None
    raised = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        holds("1 == 1", {})
