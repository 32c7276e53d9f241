"""The sidebar, which offers each person only what they may open."""

from typing import NamedTuple

from access.principals import Principal, Right
from runs import entitlement


class Place(NamedTuple):
    label: str
    route: str
    icon: str
    # Pressed after `g`.
    key: str
    right: Right


PLACES = [
    Place("Playground", "home", "forum", "c", Right.OPERATE),
    Place("Overview", "overview", "space_dashboard", "o", Right.OPERATE),
    Place("Approvals", "approvals", "approval", "a", Right.OPERATE),
    Place("Runs", "runs", "play_circle", "r", Right.READ_RUNS),
    Place("Sessions", "sessions", "group", "s", Right.OPERATE),
    Place("Memory", "scopes", "neurology", "m", Right.READ_MEMORY),
    Place("Review", "admin:memory_queueitem_changelist", "rule", "v", Right.REVIEW),
    Place("Packs", "packs", "deployed_code", "p", Right.OPERATE),
    Place("Settings", "deployment", "settings", "t", Right.OPERATE),
    Place("Admin", "admin:index", "database", "d", Right.READ_INDEX),
]


def places(principal: Principal) -> list[Place]:
    return [place for place in PLACES if principal.may(place.right)]


def open_approvals(principal: Principal) -> int | str:
    count = entitlement.approvals(principal).filter(decision=None)[:100].count()
    return count if count < 100 else "99+"
