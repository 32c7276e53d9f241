"""What has been published, for those who may see a pack's instructions and policy."""

from django.db.models import Exists, OuterRef, QuerySet

from access.principals import Principal, Right
from access.problems import not_found
from domainpacks import differences, versions
from domainpacks.models import CurrentVersion, PackVersion
from domainpacks.spec import PackSpec
from hypha_core import jsontext
from hypha_core.jsontext import Json, clean_text


def packs(principal: Principal) -> QuerySet[PackVersion]:
    """The current version of each pack."""
    return _published(principal).filter(current__tenant=principal.tenant).order_by("pack")


def versions_of(principal: Principal, pack: str) -> QuerySet[PackVersion]:
    """Newest first."""
    found = _published(principal).filter(pack=clean_text(pack)).order_by("-id")
    if not found.exists():
        raise not_found("pack")
    return found


def version(principal: Principal, pack: str, name: str | None = None) -> PackVersion:
    """The named version, or else the current one."""
    found = packs(principal) if name is None else _published(principal).filter(version=clean_text(name))
    if row := found.filter(pack=clean_text(pack)).first():
        return row
    raise not_found("pack" if name is None else "version of that pack")


def spec(principal: Principal, pack: str, name: str | None = None) -> PackSpec:
    return versions.load(version(principal, pack, name).id).spec


def document(principal: Principal, pack: str, name: str) -> Json | None:
    content = _published(principal).filter(pack=pack, version=name).values_list("content", flat=True).first()
    return content and jsontext.loads(content)


def diff(principal: Principal, pack: str, old: str, new: str | None = None) -> list[differences.Change]:
    return differences.between(spec(principal, pack, old), spec(principal, pack, new))


def _published(principal: Principal) -> QuerySet[PackVersion]:
    """Each row has `is_current`."""
    principal.require(Right.OPERATE)
    is_current = Exists(CurrentVersion.objects.filter(version=OuterRef("id")))
    return PackVersion.objects.filter(tenant=principal.tenant).defer("content").annotate(is_current=is_current)
