"""Signing in, and changing one's own password."""

from hashlib import sha256
from typing import Any
from unicodedata import normalize

from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse_lazy

from access import audit, rates
from access.pages import principal_of
from access.problems import Problem

WINDOW_SECONDS = 300
TRIES_FOR_A_NAME = 10
TRIES_FOR_AN_ADDRESS = 60


def _count_a_try(request: HttpRequest, username: str) -> None:
    # Read as the form reads it, so that no other spelling of a name gets tries of its own.
    name = sha256(normalize("NFKC", username.strip()).encode(errors="replace")).hexdigest()
    by_name = rates.count(f"sign-in:name:{name}", WINDOW_SECONDS)
    by_address = rates.count(f"sign-in:address:{request.META.get('REMOTE_ADDR')}", WINDOW_SECONDS)
    if by_name > TRIES_FOR_A_NAME or by_address > TRIES_FOR_AN_ADDRESS:
        raise Problem(429, "RATE_LIMITED", "There have been too many tries. Wait five minutes, and try again.")


class SignIn(views.LoginView):
    template_name = "dashboard/sign_in.html"

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        _count_a_try(request, request.POST.get("username", ""))
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        person = form.get_user()
        audit.record(
            person.principal, audit.Deed.SIGNED_IN, person.username, address=self.request.META.get("REMOTE_ADDR")
        )
        return super().form_valid(form)

    def form_invalid(self, form: Any) -> HttpResponse:
        audit.record_failed_sign_in(self.request.POST.get("username", ""), self.request.META.get("REMOTE_ADDR"))
        return super().form_invalid(form)


class ChangePassword(SuccessMessageMixin[Any], views.PasswordChangeView):
    template_name = "dashboard/password.html"
    success_url = reverse_lazy("password")
    success_message = "Your password is changed, and you are signed out everywhere else."

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        _count_a_try(request, request.user.get_username())
        return super().post(request, *args, **kwargs)

    @transaction.atomic
    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(principal_of(self.request), audit.Deed.PASSWORD_CHANGED, form.user.username)
        return super().form_valid(form)
