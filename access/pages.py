"""What pages and the admin share: the signed-in person's principal, and problems as pages."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from access.models import Person
from access.principals import Principal
from access.problems import Problem, unauthenticated


def principal_of(request: HttpRequest) -> Principal:
    if not isinstance(request.user, Person):
        raise unauthenticated()
    return request.user.principal


class ProblemPages:
    """Middleware: a view lets an action's refusal pass, and the person sees its cause."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Problem):
            return None
        return render(request, "problem.html", {"problem": error.document()}, status=error.status)
