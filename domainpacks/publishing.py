"""Publishes packs."""

from typing import Any

from django.db import transaction

from access.principals import Principal, Right
from access.problems import conflict
from domainpacks.models import CurrentVersion, PackVersion
from domainpacks.spec import PackSpec
from hypha_core.jsontext import content_hash, dumps


@transaction.atomic
def publish(principal: Principal, spec: PackSpec) -> PackVersion:
    """Publishing the same contents again changes nothing."""
    principal.require(Right.OPERATE)
    document = spec.model_dump(mode="json", exclude_defaults=True)
    contents = {"hash": content_hash(document), "content": dumps(document), "published_by": principal.actor}
    names: dict[str, Any] = {"tenant": principal.tenant, "pack": spec.id}
    version, created = PackVersion.objects.get_or_create(**names, version=spec.version, defaults=contents)
    if version.hash != contents["hash"]:
        raise conflict("PACK_VERSION_EXISTS", f"{version} is published with other contents; give this a new version.")
    if created:
        CurrentVersion.objects.update_or_create(**names, defaults={"version": version})
    return version
