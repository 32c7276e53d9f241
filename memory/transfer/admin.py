"""Import by upload."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from unfold import widgets

from access.admin import TenantAdmin
from access.pages import principal_of
from access.principals import Right
from access.problems import Problem, not_found
from memory.transfer import api, staging
from memory.transfer.models import Import


class Upload(forms.Form):
    file = forms.FileField(
        help_text="JSON Lines, CSV with a content column, an export from Hypha, or Mem0's JSON. Up to 64 MB.",
        widget=widgets.UnfoldAdminFileFieldWidget,
    )
    user_id = forms.CharField(
        required=False,
        max_length=256,
        help_text="Leave this empty if each row names its user.",
        widget=widgets.UnfoldAdminTextInputWidget,
    )
    date_order = forms.ChoiceField(
        choices=[("", "As the file shows"), ("dmy", "Day first"), ("mdy", "Month first")],
        required=False,
        help_text="How to read a date such as 01/02/2026.",
        widget=widgets.UnfoldAdminSelectWidget,
    )


@admin.register(Import)
class ImportAdmin(TenantAdmin):
    right = Right.REVIEW
    ordering = ("-id",)
    list_display = ("requested_at", "requested_by", "status", "dry_run", "total", "created", "refused")

    def created(self, job: Import) -> int:
        return api.view(job).counts.created

    def refused(self, job: Import) -> int:
        return api.view(job).counts.refused

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_module_permission(request)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        principal = principal_of(request)
        principal.require(self.right)
        form = Upload(request.POST, request.FILES) if request.method == "POST" else Upload()
        if form.is_valid():
            given = {name: value for name, value in form.cleaned_data.items() if value and name != "file"}
            options = staging.Options(**given, dry_run="import" not in request.POST)
            try:
                job = staging.accept(principal, form.cleaned_data["file"].read(), options)
                return redirect("admin:transfer_import_change", job.id)
            except Problem as problem:
                form.add_error("file", problem.detail)
        return self._page(request, "upload", title="Import memories", form=form)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        principal_of(request).require(self.right)
        if (job := self.get_object(request, object_id)) is None:
            raise not_found("import")
        faults = Paginator(staging.faults(job), 100).get_page(request.GET.get("page"))
        return self._page(
            request, "import", title="Dry run" if job.dry_run else "Import", job=api.view(job), faults=faults
        )

    def _page(self, request: HttpRequest, name: str, **context: Any) -> HttpResponse:
        shared = {**self.admin_site.each_context(request), "opts": self.opts}
        return render(request, f"admin/transfer/{name}.html", shared | context)
