import pytest

from domainpacks.templating import TemplateError, render

FACTS = {"input": {"items": [{"n": 2, "s": "a"}, {"n": 1, "s": "b"}], "note": "{{ 7 * 7 }}"}, "big": "x\n" * 50_000}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ input.note }}", "{{ 7 * 7 }}"),
        ("{{ input.items[1] }}", '{"n":1,"s":"b"}'),
        ("{% for item in input.items if item.n %}{{ loop.index }}{{ item.s.upper() }}{% endfor %}", "1A2B"),
        ("{% for key, value in input.items[0].items() %}{{ key ~ value }}{% endfor %}", "n2sa"),
        ("{{ input.items | sort(attribute='n') | map(attribute='s') | join(', ') }}", "b, a"),
        ("{% set sum = input.items | sum(attribute='n') %}{{ (sum * 1.5) | round(1) }} {{ '-' * sum }}", "4.5 ---"),
        ("{{ input.absent | default('none') }} {{ input.get('absent', 5) % 2 }} {{ 4 is even }}", "none 1 True"),
        ("{{ 'a b' | replace(' ', '\n') | indent(2) }} {{ input.items[0] | tojson }}", 'a\n  b {"n": 2, "s": "a"}'),
    ],
)
def test_a_template_renders(source, text):
    assert render(source, FACTS) == text


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ input.absent }}", "no key 'absent'"),
        ("{{ input.note.__class__ }}", "no key '__class__'"),
        ("{{ 9 ** 9 ** 9 }}", r"may not use \*\*"),
        ("{{ 'a' * 10000000000 }}", "more than 20,000,000 characters"),
        ("{{ 10000000000 * [big] }}", "more than 20,000,000 characters"),
        ("{% set n = 99 %}" + "{% set n = n * n %}" * 50, "product is too large"),
        ("{% set s = big %}" + "{% set s = s ~ s %}" * 50, "more than 20,000,000 characters"),
        ("{% set s = [big] %}" + "{% set s = [s, s] %}" * 50, "more than 20,000,000 characters"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "more than 100,000 times"),
        ("{% for a in range(9999) %}{{ big }}{% endfor %}", "more than 4,000,000 characters"),
        ("{{ big | replace('x', big) }}", "more than 20,000,000 characters"),
        ("{{ big | replace(new=big, old='x') }}", "more than 20,000,000 characters"),
        ("{{ big | join(big) }}", "more than 20,000,000 characters"),
        ("{{ [big] | map('indent', 1000000) | first }}", "more than 20,000,000 characters"),
        ("{{ '%999999999d' % 1 }}", "takes numbers"),
        ("{{ big.center(999999999) }}", "may call only"),
        ("{{ big | center(999999999) }}", "no filter 'center'"),
        ("{% macro f() %}{{ f() }}{% endmacro %}", "no other tag"),
        ("{% include 'other' %}", "no other tag"),
        ("{{ " + "(" * 5000 + " }}", "nested too deeply"),
        ("x" * 50_001, "at most 50,000"),
    ],
    ids=range(21),
)
def test_a_template_cannot_reach_python_or_spend_without_limit(source, cause):
    with pytest.raises(TemplateError, match=cause):
        render(source, FACTS)
