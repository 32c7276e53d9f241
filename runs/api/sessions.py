from datetime import datetime
from pathlib import PurePosixPath
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from domainpacks.builtins import EXTRACTION
from runs import artifacts, entitlement, submitting
from runs.models import Artifact
from runs.presenting import SessionView, session_view, show_session


class NewSession(Wire):
    pack: Name
    user_id: Name | None = None
    workspace_id: Name | None = None


class SessionQuery(PageQuery):
    pack: Name | None = None
    user_id: Name | None = None


class Upload(Wire):
    path: str


class ArtifactView(Wire):
    id: UUID
    path: str | None
    sha256: str
    size: int
    created_at: datetime


def artifact_view(row: Artifact) -> ArtifactView:
    return ArtifactView(id=row.id, path=row.path, sha256=row.digest, size=row.size, created_at=row.created_at)


def visible_artifacts(principal: Principal) -> QuerySet[Artifact]:
    """One without a path may be a tool's result, which is not for the end user."""
    rows = Artifact.objects.filter(session__in=entitlement.sessions(principal))
    return rows if entitlement.sees_internals(principal) else rows.exclude(path=None)


def show_artifact(principal: Principal, artifact_id: UUID) -> ArtifactView:
    return artifact_view(entitlement.one(visible_artifacts(principal), artifact_id))


class Sessions(Endpoint):
    @operation(Right.START_RUNS)
    def get(self, principal: Principal, query: SessionQuery) -> Page[SessionView]:
        """Sessions, newest first. Those of extraction are listed only when `pack` names it."""
        if query.user_id:
            principal.require_user(query.user_id)
        filters = query.model_dump(include={"pack", "user_id"}, exclude_none=True, by_alias=False)
        sessions = entitlement.sessions(principal).filter(**filters)
        return self.page(sessions if query.pack else sessions.exclude(pack=EXTRACTION), query, session_view)

    @operation(Right.START_RUNS, status=201, reread=show_session)
    def post(self, principal: Principal, body: NewSession) -> SessionView:
        """Open a session with a pack, for one user."""
        return session_view(submitting.open_session(principal, body.pack, body.user_id, body.workspace_id))


class OneSession(Endpoint):
    @operation(Right.START_RUNS)
    def get(self, principal: Principal, session_id: UUID) -> SessionView:
        return show_session(principal, session_id)


class SessionArtifacts(Endpoint):
    @operation(Right.START_RUNS)
    def get(self, principal: Principal, session_id: UUID, query: PageQuery) -> Page[ArtifactView]:
        """The session's files and stored results."""
        session = entitlement.one(entitlement.sessions(principal), session_id)
        return self.page(visible_artifacts(principal).filter(session=session), query, artifact_view)

    @operation(Right.START_RUNS, status=201, reread=show_artifact)
    def post(self, principal: Principal, session_id: UUID, query: Upload, body: bytes) -> ArtifactView:
        """Put the body into the session's workspace, at `path`."""
        session = entitlement.one(entitlement.sessions(principal), session_id)
        return artifact_view(artifacts.store(session.id, body, query.path))


class ArtifactContent(Endpoint):
    @operation(Right.START_RUNS)
    def get(self, principal: Principal, artifact_id: UUID) -> FileResponse:
        """Always as a download, so that no browser runs it."""
        artifact = entitlement.one(visible_artifacts(principal), artifact_id)
        name = PurePosixPath(artifact.path or f"{artifact.id}.txt").name
        content = artifacts.opened(artifact)
        return FileResponse(content, as_attachment=True, filename=name, content_type="application/octet-stream")
