from hypothesis import given
from hypothesis import strategies as st

from hypha_core.policy import Effect, Verdict, judge

FACTS = {"args": {"amount": 900}}
TRUE, FALSE, DOUBTS = "args.amount > 50", "args.amount < 50", ("args.absent > 1", "args.amount", "1 / 0 == 1")
whens = st.sampled_from([TRUE, FALSE, *DOUBTS])
policies = st.lists(st.tuples(whens, st.sampled_from(Effect)), max_size=6)
STRICTNESS = [Effect.ALLOW, Effect.REVIEW, Effect.DENY].index


def effect(rules, reads_only):
    return judge(rules, FACTS, reads_only=reads_only).effect


def test_without_a_matching_rule_only_reading_is_allowed():
    rules = [(FALSE, Effect.DENY), (DOUBTS[0], Effect.ALLOW)]
    assert judge(rules, FACTS, reads_only=True) == Verdict(Effect.ALLOW, ())
    assert judge(rules, FACTS, reads_only=False) == Verdict(Effect.REVIEW, ())


@given(policies, st.booleans(), st.randoms(use_true_random=False))
def test_the_order_of_rules_does_not_matter(rules, reads_only, random):
    assert effect(random.sample(rules, len(rules)), reads_only) == effect(rules, reads_only)


@given(policies, st.booleans(), whens, st.sampled_from([Effect.REVIEW, Effect.DENY]))
def test_another_deny_or_review_rule_never_loosens(rules, reads_only, when, added):
    assert STRICTNESS(effect([*rules, (when, added)], reads_only)) >= STRICTNESS(effect(rules, reads_only))


@given(policies, st.booleans())
def test_a_call_is_denied_exactly_when_a_deny_rule_holds(rules, reads_only):
    assert (effect(rules, reads_only) is Effect.DENY) == ((TRUE, Effect.DENY) in rules)


@given(policies, st.booleans())
def test_a_call_is_allowed_exactly_when_nothing_stands_against_it_and_it_reads_or_a_rule_allows(rules, reads_only):
    against = any(when != FALSE and kind is not Effect.ALLOW for when, kind in rules)
    assert (effect(rules, reads_only) is Effect.ALLOW) == (not against and (reads_only or (TRUE, "allow") in rules))


@given(policies, st.booleans())
def test_the_rules_that_a_verdict_names_suffice_for_it(rules, reads_only):
    verdict = judge(rules, FACTS, reads_only=reads_only)
    alone = judge([rules[position] for position in verdict.rules], FACTS, reads_only=reads_only)
    assert alone == Verdict(verdict.effect, tuple(range(len(verdict.rules))))
