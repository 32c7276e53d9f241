"""Packs over REST."""

from datetime import datetime
from typing import Any, Literal

from drf_spectacular.utils import extend_schema
from pydantic import Field, RootModel

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from domainpacks import catalog, editors, publishing
from hypha_core import jsontext


class PublishedPack(Wire):
    id: str
    version: str
    hash: str


class PackVersionView(PublishedPack):
    current: bool
    published_by: str
    published_at: datetime


class PackContents(PackVersionView):
    document: dict[str, Any]


class PackQuery(PageQuery):
    after: Name | None = None  # type: ignore[assignment]


class DiffQuery(Wire):
    old: Name = Field(alias="from")
    new: Name | None = Field(None, alias="to", description="By default the current version.")


class PackChange(Wire):
    path: str
    kind: Literal["added", "removed", "changed"]
    before: Any
    after: Any


class PackDiff(Wire):
    changes: list[PackChange]


class Rollback(Wire):
    version: Name


class PackSchema(RootModel[dict[str, Any]]):
    pass


def _names(row: Any) -> dict[str, Any]:
    return {"id": row.pack, "version": row.version, "hash": row.hash}


def _view(row: Any) -> PackVersionView:
    publication = {"published_by": row.published_by, "published_at": row.published_at}
    return PackVersionView(**_names(row), current=row.is_current, **publication)


class Packs(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, query: PackQuery) -> Page[PackVersionView]:
        """The current version of each pack."""
        return self.page(catalog.packs(principal), query, _view, by="pack")

    @operation(Right.OPERATE, status=201)
    def post(self, principal: Principal, body: bytes) -> PublishedPack:
        """Publish a pack, given as JSON or YAML. A new version becomes the current one."""
        return PublishedPack(**_names(publishing.publish(principal, publishing.candidate(principal, body))))


class Format(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal) -> PackSchema:
        """The JSON Schema of a pack's file."""
        return PackSchema(editors.schema())


class Versions(Endpoint):
    @extend_schema(operation_id="packs_versions_list")
    @operation(Right.OPERATE)
    def get(self, principal: Principal, pack: str, query: PageQuery) -> Page[PackVersionView]:
        """A pack's versions, newest first."""
        return self.page(catalog.versions_of(principal, pack), query, _view)


class Version(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, pack: str, version: str) -> PackContents:
        """One version, with its base and skills merged in."""
        row = catalog.version(principal, pack, version)
        return PackContents(**dict(_view(row)), document=jsontext.loads(row.content))


class Diff(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, pack: str, query: DiffQuery) -> PackDiff:
        """What changed from one version to another."""
        changes = catalog.diff(principal, pack, query.old, query.new)
        return PackDiff(changes=[PackChange(**change._asdict()) for change in changes])


class Rollbacks(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, pack: str, body: Rollback) -> PublishedPack:
        """Make a published version the one that new runs get."""
        return PublishedPack(**_names(publishing.roll_back(principal, pack, body.version)))
