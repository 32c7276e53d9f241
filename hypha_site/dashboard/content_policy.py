"""The Content-Security-Policy of every HTML answer."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

STRICT = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": "'self'",
    "img-src": "'self'",
    "font-src": "'self'",
    "connect-src": "'self'",
    "form-action": "'self'",
    "base-uri": "'none'",
    "frame-ancestors": "'none'",
}
_STYLED_INLINE = {"style-src": "'self' 'unsafe-inline'", "img-src": "'self' data:"}
# Unfold's Alpine.js evaluates its attributes. Inline scripts are refused there too.
RELAXED = {"/admin/": _STYLED_INLINE | {"script-src": "'self' 'unsafe-eval'"}, "/api/v1/docs": _STYLED_INLINE}


class ContentPolicy:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if response.get("Content-Type", "").startswith("text/html"):
            relaxed = next((more for prefix, more in RELAXED.items() if request.path.startswith(prefix)), {})
            response["Content-Security-Policy"] = "; ".join(map(" ".join, (STRICT | relaxed).items()))
        return response
