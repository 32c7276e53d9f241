"""Whether a call may run. Deny beats review beats allow, and doubt never allows."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from hypha_core.expressions import Facts, holds


class Effect(StrEnum):
    DENY = "deny"
    REVIEW = "review"
    ALLOW = "allow"


class Verdict(NamedTuple):
    effect: Effect
    # The positions of the rules that decided it; none when the default did.
    rules: tuple[int, ...] = ()


def judge(rules: Sequence[tuple[str, Effect]], facts: Facts, *, reads_only: bool) -> Verdict:
    matched: dict[Effect, list[int]] = {}
    for position, (when, effect) in enumerate(rules):
        answer = holds(when, facts)
        if answer:
            matched.setdefault(effect, []).append(position)
        elif answer is None and effect is not Effect.ALLOW:
            matched.setdefault(Effect.REVIEW, []).append(position)
    if not matched:
        return Verdict(Effect.ALLOW if reads_only else Effect.REVIEW)
    strictest = next(effect for effect in Effect if effect in matched)
    return Verdict(strictest, tuple(matched[strictest]))
