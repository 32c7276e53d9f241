"""Refusals that actions raise and every interface reports. Over REST they are RFC 9457 problems."""

from http import HTTPStatus
from typing import Any


class Problem(Exception):
    def __init__(self, status: int, code: str, detail: str, **members: Any) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail, self.members = status, code, detail, members

    def document(self) -> dict[str, Any]:
        title = HTTPStatus(self.status).phrase
        return {"title": title, "status": self.status, "code": self.code, "detail": self.detail, **self.members}


def invalid(detail: str) -> Problem:
    return Problem(400, "INVALID_REQUEST", detail)


def unauthenticated() -> Problem:
    return Problem(401, "UNAUTHENTICATED", "Send a valid API key as `Authorization: Bearer KEY`.")


def forbidden(detail: str) -> Problem:
    return Problem(403, "FORBIDDEN", detail)


def not_found(noun: str) -> Problem:
    """Also the answer for another's record, so that an id reveals nothing."""
    return Problem(404, "NOT_FOUND", f"There is no such {noun}.")


def conflict(code: str, detail: str, **members: Any) -> Problem:
    return Problem(409, code, detail, **members)


def too_large(detail: str) -> Problem:
    return Problem(413, "TOO_LARGE", detail)
