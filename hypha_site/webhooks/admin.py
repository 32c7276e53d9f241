from django.contrib import admin

from hypha_site.webhooks.models import Delivery
from runs.admin import OperatorAdmin


@admin.register(Delivery)
class DeliveryAdmin(OperatorAdmin):
    list_display = ("id", "webhook", "type", "status", "attempts", "error", "created_at")
    fields = (*list_display, "due_at", "run", "seq", "conflict_id", "log")
    list_filter = ("status",)
    search_fields = ("id__exact", "run__id__exact")
