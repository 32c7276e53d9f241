"""Whether a pack has work to do, and whether each thing that it declares would govern a run."""

from collections.abc import Iterator, Sequence

from domainpacks.checks import names
from domainpacks.faults import Fault, Location
from domainpacks.spec import PackSpec, Rule
from hypha_core.policy import Effect


def faults(spec: PackSpec) -> Iterator[Fault]:
    if not spec.agent and not spec.workflow:
        yield Fault((), "A pack needs an `agent`, a `workflow` or both.")
    if spec.skills and spec.workflow and not any(state.agent for state in spec.states.values()):
        yield Fault(("skills",), "Only an agent loads skills, and no state runs one.")
    yield from names.repeated(("skills",), "skill", (skill.name for skill in spec.skills))
    yield from rule_faults(("policy",), spec.policy)


def rule_faults(location: Location, rules: Sequence[Rule]) -> Iterator[Fault]:
    for position, rule in enumerate(rules):
        given = {"role": rule.role, "otherPerson": rule.other_person, "expires": rule.expires}
        for key in (key for key, value in given.items() if value and rule.effect is not Effect.REVIEW):
            yield Fault((*location, position, key), f"Only a `review` rule asks a person, and this is `{rule.effect}`.")
