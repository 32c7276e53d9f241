"""Finds published versions."""

from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from access.problems import Problem
from domainpacks.compiled import Pack
from domainpacks.models import PackVersion
from domainpacks.spec import PackSpec
from hypha_infra import database

_CURRENT = "SELECT version_id FROM domainpacks_currentversion WHERE tenant = %s AND pack = %s"


class Published(NamedTuple):
    id: UUID
    pack: Pack


@lru_cache(maxsize=256)
def load(version_id: UUID) -> Pack:
    """A version never changes, so each process compiles it once."""
    row = PackVersion.objects.get(id=version_id)
    return Pack.of(PackSpec.model_validate_json(row.content), row.hash)


def current(tenant: str, pack: str) -> Published:
    found = database.rows(_CURRENT, [tenant, pack])
    if not found:
        raise Problem(404, "PACK_NOT_FOUND", f"No pack called {pack!r} has been published.")
    return Published(found[0][0], load(found[0][0]))
