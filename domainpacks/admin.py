import json

from django.contrib import admin
from django.utils.html import format_html

from access.admin import TenantAdmin
from access.principals import Right
from domainpacks.models import CurrentVersion, PackVersion


@admin.register(PackVersion)
class PackVersionAdmin(TenantAdmin):
    right = Right.OPERATE
    list_display = ("pack", "version", "published_by", "published_at")
    fields = (*list_display, "hash", "document")
    readonly_fields = ("document",)
    search_fields = ("pack", "version", "hash")
    ordering = ("-id",)

    def document(self, version: PackVersion) -> str:
        text = json.dumps(json.loads(version.content), indent=2, ensure_ascii=False)
        return format_html('<pre class="whitespace-pre-wrap">{}</pre>', text)


@admin.register(CurrentVersion)
class CurrentVersionAdmin(TenantAdmin):
    right = Right.OPERATE
    list_display = fields = ("pack", "version")
    search_fields = ordering = ("pack",)
