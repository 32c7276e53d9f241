"""Published packs: what each says, its versions, and what changed between them."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import urlencode

from access.principals import Principal, Right
from access.wire import Name
from domainpacks import catalog, publishing, versions
from hypha_core import jsontext
from hypha_site.dashboard import graphs
from hypha_site.dashboard.pages import Form, action, done, go, page, read, show


class Chosen(Form):
    version: Name | None = None
    against: Name | None = None


class Rollback(Form):
    version: Name


class Source(Form):
    source: str


@page(Right.OPERATE)
def packs(request: HttpRequest, principal: Principal) -> HttpResponse:
    return show(request, "packs", packs=[(row, versions.load(row.id).spec) for row in catalog.packs(principal)])


def about(request: HttpRequest, principal: Principal, pack: str) -> dict[str, Any]:
    """What every tab of a pack shows."""
    row = catalog.version(principal, pack, read(Chosen, request.GET).version)
    return {"row": row, "spec": versions.load(row.id).spec, "published": list(catalog.versions_of(principal, pack))}


@page(Right.OPERATE)
def definition(request: HttpRequest, principal: Principal, pack: str) -> HttpResponse:
    shown = about(request, principal, pack)
    workflow, document = shown["spec"].workflow, jsontext.loads(shown["row"].content)
    graph = workflow and graphs.workflow(workflow)
    return show(request, "pack/definition", tab="definition", graph=graph, document=document, **shown)


@page(Right.OPERATE)
def history(request: HttpRequest, principal: Principal, pack: str) -> HttpResponse:
    shown = about(request, principal, pack)
    earlier = (each.version for each in shown["published"] if each.id < shown["row"].id)
    against = read(Chosen, request.GET).against or next(earlier, None)
    changes = catalog.diff(principal, pack, against, shown["row"].version) if against else []
    return show(request, "pack/versions", tab="versions", against=against, changes=changes, **shown)


@action(Right.OPERATE)
def make_current(request: HttpRequest, principal: Principal, pack: str) -> HttpResponse:
    return done(request, f"New runs get {publishing.roll_back(principal, pack, read(Rollback, request.POST).version)}.")


@action(Right.OPERATE)
def publish(request: HttpRequest, principal: Principal) -> HttpResponse:
    row = publishing.publish(principal, publishing.candidate(principal, read(Source, request.POST).source.encode()))
    return go(f"{reverse('pack', args=[row.pack])}?{urlencode({'version': row.version})}")
