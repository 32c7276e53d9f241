from datetime import UTC, datetime
from uuid import UUID

from hypothesis import given
from hypothesis import strategies as st

from memory.rules import timeline
from memory.rules.timeline import Fact


def day(n):
    return datetime(2025, 1, n, tzinfo=UTC)


def superseded(fact, by):
    return fact._replace(status="superseded", valid_to=timeline.end_of(fact, by.valid_from))


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8))
def test_the_latest_value_to_have_begun_holds_and_no_other(starts):
    facts = []
    for n, start in enumerate(starts):
        new = Fact(UUID(int=n), str(n), "active", "user_message", day(start), None, False, False)
        displaced, successor = timeline.displaced_by(new, facts), timeline.successor_of(new, facts)
        facts = [superseded(old, new) if old in displaced else old for old in facts]
        facts.append(superseded(new, successor) if successor else new)
    for today in range(1, 14):
        begun = sorted((start, n) for n, start in enumerate(starts) if start <= today)
        assert [fact.id.int for fact in facts if timeline.holds_at(fact, day(today))] == [n for _, n in begun[-1:]]
